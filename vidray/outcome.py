"""What became of a video: its row in the `videos` table, and its share of the totals."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .plan.units import Entry
from .selection import Selection
from .store.tables import ClipTimes


@dataclass(frozen=True)
class Outcome:
    row: dict[str, Any]
    times: ClipTimes | None = None
    stretched: bool = False

    @classmethod
    def failed(cls, entry: Entry, error: str) -> "Outcome":
        return cls({"status": "failed", "error": error, "start": entry.start, "end": entry.end, "num_clips": 0})

    @classmethod
    def decoded(cls, entry: Entry, selection: Selection, decoders: set[str], why_not_nvdec: str | None) -> "Outcome":
        video, sample = selection.video, selection.sample
        stream, timeline, shape, encoding = (
            video.stream,
            video.timeline,
            video.stream.look.shape,
            video.stream.look.encoding,
        )
        decoders = decoders or {"cpu" if why_not_nvdec else "nvdec"}
        row = {
            "status": "partial" if video.damage else "ok",
            "error": "; ".join(filter(None, (video.damage, sample.why_empty))) or None,
            "start": entry.start,
            "end": entry.end,
            "num_frames": len(timeline),
            "num_clips": len(sample),
            "first_pts_seconds": timeline.first_pts_seconds,
            "decoder": min(decoders) if len(decoders) == 1 else "mixed",
            "decoder_reason": why_not_nvdec or (_HELPED if "cpu" in decoders else "the card decodes this stream"),
            "codec": stream.codec,
            "pixel_format": stream.pixel_format,
            "width": shape.width,
            "height": shape.height,
            "pixel_aspect": float(shape.pixel_aspect),
            "frame_rate": float(len(timeline) / timeline.duration),
            "duration_seconds": float(timeline.duration),
            "rotation": shape.orientation.degrees,
            "mirrored": shape.orientation.mirrored,
            "interlaced": stream.interlaced,
            "bit_depth": encoding.bits,
            "color_matrix": encoding.matrix,
            "color_range": "full" if encoding.full_range else "limited",
            "color_primaries": stream.primaries,
            "color_transfer": stream.transfer,
        }
        return cls(row, selection.times, selection.canvas.stretched and len(sample) > 0)


_HELPED = "NVDEC was busy, so spare cores helped; the pixels are the same"


def summarize(
    outcomes: list[Outcome], clips: pa.Table, shards: list[dict[str, Any]], on_gpu: bool
) -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
    """A unit's totals, its failures by cause, and the videos that NVDEC could not take, by reason."""
    rows = [outcome.row for outcome in outcomes]
    read = [row for row in rows if row["status"] != "failed"]
    real = clips.filter(~pc.field("is_padding"))
    frames = pc.sum(real["num_real_frames"], min_count=0).as_py()
    totals = {
        "videos": len(rows),
        **Counter(row["status"] for row in rows),
        **Counter(row["decoder"] for row in read),
        "without_clips": sum(not row["num_clips"] for row in read),
        "stretched": sum(outcome.stretched for outcome in outcomes),
        "clips": len(real),
        "padding_clips": len(clips) - len(real),
        "frames": frames,
        "padded_frames": len(pc.list_flatten(real["frame_numbers"])) - frames,
        "bytes": sum(shard["size"] for shard in shards),
    }
    failures = Counter(cause_of(row["error"]) for row in rows if row["status"] == "failed")
    reasons = [row["decoder_reason"] for row in read if on_gpu and row["decoder"] == "cpu"]
    return totals, dict(failures), dict(Counter(cause_of(reason) for reason in reasons if reason != _HELPED))


def cause_of(message: str) -> str:
    """A message without its particulars, so that like ones are counted together."""
    return re.sub(r" (at )?\d+x\d+$", " at this size", re.split(r": |, \d+x", message)[0])

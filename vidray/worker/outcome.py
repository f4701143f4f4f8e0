"""What became of a video: its row in the `videos` table."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from ..extract.blame import InternalError
from ..extract.path import Settled
from ..extract.selection import video_facts
from ..format.totals import CORRECTIONS, HELPED
from ..plan.geometry import displayed_box
from ..settings.rules import Rule
from ..video import lane


@dataclass(frozen=True)
class Outcome:
    row: dict[str, Any]
    dropped: Counter[str]  # clips, by rule
    stretched: bool = False
    enlarged_clips: int = 0
    bug_report: str | None = None

    @classmethod
    def of(cls, settled: Settled, gpu: int | None, failed_rules: list[Rule]) -> "Outcome":
        entry, selection, decoders, error = settled.entry, settled.selection, settled.decoders, settled.error
        stamp = settled.stamp
        file = {"file_size": stamp.size, "file_version": stamp.version, "file_hash": stamp.hash} if stamp else {}
        if not selection:
            row: dict[str, Any] = {
                "status": "failed",
                "error": str(error),
                "start": entry.start,
                "end": entry.end,
                "num_clips": 0,
                **file,
            }
            report = error.report if isinstance(error, InternalError) else None
            return cls(row | {"num_dropped_clips": 0}, Counter(), bug_report=report)
        why_not_nvdec = lane.why_not_nvdec(selection.video, gpu)
        video, sample, canvas = selection.video, selection.sample, selection.canvas
        dropped, kept = Counter(map(str, (*selection.dropped, *failed_rules))), len(sample) - len(failed_rules)
        why_empty = sample.why_empty or (None if kept else f"--keep dropped every clip: {', '.join(dropped)}")
        stream, timeline = video.stream, video.timeline
        shape, encoding = stream.look.shape, stream.look.encoding
        decoders = decoders or {"cpu" if why_not_nvdec else "nvdec"}
        row = {
            "status": "partial" if settled.damage else "ok",
            "error": "; ".join(filter(None, (settled.damage, why_empty))) or None,
            "start": entry.start,
            "end": entry.end,
            "num_frames": len(timeline),
            "num_clips": kept,
            "first_pts_seconds": timeline.first_pts_seconds,
            "decoder": min(decoders) if len(decoders) == 1 else "mixed",
            "decoder_reason": why_not_nvdec or (HELPED if "cpu" in decoders else "the card decodes this stream"),
            "codec": stream.codec,
            "pixel_format": stream.pixel_format,
            **video_facts(video),
            "pixel_aspect": float(shape.pixel_aspect),
            "rotation": shape.orientation.degrees,
            "mirrored": shape.orientation.mirrored,
            "interlaced": stream.interlaced,
            "bit_depth": encoding.bits,
            "color_matrix": encoding.matrix,
            "color_range": "full" if encoding.full_range else "limited",
            "color_primaries": stream.tags.primaries,
            "color_transfer": stream.tags.transfer,
            "untagged": stream.tags.is_untagged,
            "corrections": [name for name in CORRECTIONS if name in settled.corrections],
            **file,
            "shots": selection.shots,
            "content_box": displayed_box(shape, canvas.content) if selection.is_surveyed else None,
            "num_dropped_clips": dropped.total(),
            "has_audio": video.sound is not None,
        }
        return cls(row, dropped, canvas.stretched and kept > 0, kept * canvas.enlarged)

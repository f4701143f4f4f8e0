"""What dataset.json and the summary count."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..plan.color import is_hd
from .shards import ShardFormat

Counts = dict[str, dict[str, int]]
# Failures by cause, videos that NVDEC did not take by reason, clips by shape, and dropped clips by rule.
KINDS = ("totals", "failures", "fallbacks", "shapes", "dropped")
CORRECTIONS = ("tone_map", "gamut", "deinterlace", "alpha")
TOTALS = (
    *("videos", "ok", "partial", "failed", "removed", "without_clips", "stretched", "nvdec", "cpu", "mixed"),
    *("clips", "padding_clips", "dropped_clips", "enlarged_clips", "frames", "padded_frames", "bytes"),
    *("lost_clips", "unanswered_clips", "shared_captions", "captioned_shots"),
    *(*CORRECTIONS, "untagged_hd"),
)
_COUNTED_COLUMNS = (
    *("status", "error", "decoder", "decoder_reason", "num_clips", "num_dropped_clips", "num_lost_clips"),
    *("num_unanswered_clips", "corrections", "untagged", "width", "height"),
)
_CAPTION_COLUMN = re.compile(r"caption|description|narration|prompt|sentence|\btext$", re.IGNORECASE)
HELPED = "NVDEC was busy, so spare cores helped; the pixels are the same"


def count_unit(
    videos: pa.Table, clips: pa.Table, shards: Iterable[dict[str, Any]], shard_format: ShardFormat, on_gpu: bool
) -> Counts:
    """The counts that one work unit's tables tell."""
    rows = videos.select([name for name in _COUNTED_COLUMNS if name in videos.column_names]).to_pylist()
    records = {shard["path"]: shard for shard in shards}
    read = [row for row in rows if row["status"] in ("ok", "partial")]
    real = clips.filter(~pc.field("is_padding"))
    frames = pc.sum(real["num_real_frames"], min_count=0).as_py()
    totals = {
        "videos": len(rows),
        **Counter(row["status"] for row in rows),
        **Counter(row["decoder"] for row in read),
        "without_clips": sum(not row["num_clips"] for row in read),
        "clips": len(real),
        "padding_clips": len(clips) - len(real),
        "dropped_clips": sum(row.get("num_dropped_clips") or 0 for row in read),
        "lost_clips": sum(row["num_lost_clips"] or 0 for row in read),
        "unanswered_clips": sum(row.get("num_unanswered_clips") or 0 for row in rows),
        **_count_shared_captions(videos),
        **Counter(name for row in read for name in row["corrections"] or ()),
        "untagged_hd": sum(bool(row["untagged"]) and is_hd(row["width"], row["height"]) for row in read),
        "frames": frames,
        "padded_frames": len(pc.list_flatten(real["frame_numbers"])) - frames,
        "bytes": sum(shard["size"] for shard in records.values()),
    }
    shape_rows = real.select([shard_format.shape_column]).to_pylist()
    shapes = [list(shard_format.shape_of(row, records.__getitem__)) for row in shape_rows]
    reasons = [row["decoder_reason"] for row in read if on_gpu and row["decoder"] == "cpu"]
    return {
        "totals": totals,
        "failures": dict(Counter(cause_of(row["error"]) for row in rows if row["status"] == "failed")),
        "fallbacks": dict(Counter(cause_of(reason) for reason in reasons if reason != HELPED)),
        "shapes": dict(Counter(map(str, shapes))),
    }


def _count_shared_captions(videos: pa.Table) -> dict[str, int]:
    """A caption describes a whole entry, and --split-shots puts it on each of the entry's shots."""
    if not {"shots", "extra"} <= set(videos.column_names):
        return {}
    extra = videos.select(["extra"]).flatten()
    captions = extra.select([name for name in extra.column_names if _CAPTION_COLUMN.search(name)]).to_pydict()
    has_caption = [any(cells) for cells in zip(*captions.values(), strict=True)]
    shot_counts = pc.list_value_length(videos["shots"]).fill_null(0).to_pylist()
    shared = [
        count for count, is_captioned in zip(shot_counts, has_caption, strict=False) if is_captioned and count > 1
    ]
    return {"shared_captions": len(shared), "captioned_shots": sum(shared)}


def add_up(parts: Iterable[Mapping[str, Any]]) -> Counts:
    """The sum of markers' or manifests' counts. Causes are ranked, the commonest first."""
    sums = {kind: Counter[str]() for kind in KINDS}
    for part in parts:
        for kind, counter in sums.items():
            counter.update(part.get(kind, {}))
    ranked = {kind: dict(sorted((+counter).items(), key=lambda item: -item[1])) for kind, counter in sums.items()}
    return ranked | {"totals": dict.fromkeys(TOTALS, 0) | ranked["totals"]}


def counted_while_decoding(counts: Mapping[str, Any]) -> Counts:
    """Of a manifest's or a marker's counts, those that no table tells."""
    totals = {name: counts["totals"].get(name, 0) for name in ("stretched", "enlarged_clips")}
    return {"totals": totals, "dropped": counts.get("dropped", {})}


def negated(counts: Counts) -> Counts:
    return {kind: {name: -count for name, count in part.items()} for kind, part in counts.items()}


def cause_of(message: str) -> str:
    """A message without its particulars, so that like ones are counted together."""
    return re.sub(r" (at )?\d+x\d+$", " at this size", re.split(r": |, \d+x", message)[0])

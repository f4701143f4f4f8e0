"""A catalog, and a split of one, as lines of text."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..format.totals import cause_of
from ..inputs.disk_table import DiskTable
from ..plan.color import is_hd
from ..words import byte_size, counted

_BAR_WIDTH = 24
_KINDS_SHOWN = 6
_LABELS_SHOWN = 20
_LENGTHS = {
    0: "under 2 s",
    2: "2 to 10 s",
    10: "10 to 60 s",
    60: "1 to 10 min",
    600: "10 to 60 min",
    3600: "over an hour",
}
_UNSHOWN = (
    "video_id",
    "path",
    "label_id",
    "entry_key",
    "fingerprint",
    "fingerprint_start",
    "file_version",
    "file_hash",
)


def catalog_lines(catalog: DiskTable) -> Iterator[str]:
    if len(catalog) == 1:
        (row,) = catalog.whole().to_pylist()
        yield from (f"{name:<18}{value}" for name, value in row.items() if name not in _UNSHOWN and value is not None)
        return
    counts = defaultdict[str, Counter[Any]](Counter)
    for part in catalog.parts:
        for kind, own in _count(part).items():
            counts[kind].update(own)

    totals = counts["totals"]
    frames = counted(totals["frames"], "frame")
    hours = totals["seconds"] / 3600
    yield f"{counted(len(catalog), 'video')}, {hours:,.2f} hours, {frames}, {byte_size(totals['bytes'])}"
    lengths = {name: counts["length"][number] for number, name in enumerate(_LENGTHS.values(), 1)}
    yield from _histogram("length", {name: count for name, count in lengths.items() if count})
    for kind in ("size", "rate", "codec"):
        yield from _histogram(kind, _commonest(counts[kind]))
    looks = counts["looks"]
    yield "  look at   " + (", ".join(f"{count:,} {name}" for name, count in looks.items() if count) or "nothing")
    for cause, count in _commonest(counts["errors"]).items():
        yield f"    {count:>6,} broken: {cause}"


def _count(part: pa.Table) -> dict[str, Any]:
    """For each kind of count, what a Counter takes."""
    read = part.filter(pc.field("status") != "failed")
    columns = {name: read[name].to_pylist() for name in read.column_names if name not in (*_UNSHOWN, "extra")}
    return {
        "totals": {
            "seconds": sum(columns["duration_seconds"]),
            "frames": sum(columns["num_frames"]),
            "bytes": pc.sum(part["file_size"], min_count=0).as_py(),
        },
        "length": np.digitize(columns["duration_seconds"], list(_LENGTHS)).tolist(),
        "size": map("{}x{}".format, columns["display_width"], columns["display_height"]),
        "rate": (f"{round(rate, 2):g}" for rate in columns["frame_rate"]),
        "codec": columns["codec"],
        "looks": _needing_a_look(columns, len(part) - len(read)),
        "errors": map(cause_of, part.filter(pc.field("status") == "failed")["error"].to_pylist()),
    }


def split_lines(asked: Mapping[str, float], label_counts: Mapping[Any, Sequence[int]]) -> Iterator[str]:
    """The share that each part got, of all entries and of the labels that are furthest from what was asked."""
    shares = np.array(list(asked.values()))
    totals = np.array(list(label_counts.values()), np.int64).reshape(-1, len(asked)).sum(axis=0)
    for name, count in zip(asked, totals, strict=True):
        yield f"{name}: {count:,} entries, {count / max(totals.sum(), 1):.1%} (asked {asked[name]:.1%})"
    got = {label: np.array(counts) / sum(counts) for label, counts in label_counts.items() if label is not None}
    furthest = sorted(got, key=lambda label: (-np.abs(got[label] - shares).max(), str(label)))
    for label in furthest[:_LABELS_SHOWN]:
        yield f"  {label}: " + ", ".join(f"{name} {share:.1%}" for name, share in zip(asked, got[label], strict=True))
    if len(furthest) > _LABELS_SHOWN:
        yield f"  and {counted(len(furthest) - _LABELS_SHOWN, 'label')}, all nearer to what was asked"


def _needing_a_look(columns: dict[str, list[Any]], broken: int) -> dict[str, int]:
    sizes = zip(columns["untagged"], columns["width"], columns["height"], strict=True)
    return {
        "broken": broken,
        "damaged": columns["status"].count("partial"),
        "HDR": sum(transfer in ("pq", "hlg") for transfer in columns["color_transfer"]),
        "interlaced": sum(columns["interlaced"]),
        "variable rate": sum(columns["variable_rate"]),
        "untagged HD": sum(is_untagged and is_hd(width, height) for is_untagged, width, height in sizes),
        "silent": columns["has_audio"].count(False),
    }


def _commonest(counts: Counter[str]) -> dict[str, int]:
    ranked = counts.most_common()
    others = sum(count for _, count in ranked[_KINDS_SHOWN:])
    return dict(ranked[:_KINDS_SHOWN]) | ({"others": others} if others else {})


def _histogram(heading: str, counts: Mapping[str, int]) -> Iterator[str]:
    for index, (name, count) in enumerate(counts.items()):
        bar = "#" * max(round(_BAR_WIDTH * count / max(counts.values())), 1)
        yield f"  {'' if index else heading:<10}{name:<14}{count:>9,} {bar}"

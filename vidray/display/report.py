"""What vidray says: the summary, `vidray info`, and warnings."""

import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc
from tqdm import tqdm

from ..format.reader import Reader
from ..format.totals import KINDS
from ..ledger.ledger import Ledger, tally
from ..redaction import without_secrets
from ..settings import DEFAULTS, Settings
from ..settings.rules import SCORES
from ..storage.location import Location

_CAUSES_SHOWN, _SHAPES_SHOWN = 8, 20
_PERCENTILES = (0, 5, 25, 50, 75, 95, 100)
_LARGE_RAW_BYTES = 100e9
_CORRECTED = {"tone_map": "tone-mapped", "deinterlace": "deinterlaced", "alpha": "blended"}
STRETCH_ADVICE = "stretching changes the aspect of {} by over 20%; --fit crop or --fit pad would keep it"


@dataclass(frozen=True)
class Console:
    quiet: bool

    def tell(self, line: str) -> None:
        if not self.quiet:
            tqdm.write(without_secrets(line), sys.stderr)

    def warn(self, line: str) -> None:
        tqdm.write(f"Warning: {without_secrets(line)}", sys.stderr)

    def result(self, line: str) -> None:
        if not self.quiet:
            print(line, flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def byte_size(count: float) -> str:
    power = next((power for power in range(5) if count < 1000 ** (power + 1)), 5)
    return f"{count / 1000**power:.{bool(power):d}f} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def disk_warning(output: Location, bytes_to_come: float) -> str | None:
    if not output.is_local:
        return None
    folder = output.uri
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    if bytes_to_come <= (free := shutil.disk_usage(folder).free):
        return None
    return (
        f"about {byte_size(bytes_to_come)} is still to be written, and the disk of {output} has {byte_size(free)} free"
    )


def size_advice(output: Location, size: float, settings: Settings) -> str | None:
    warning = disk_warning(output, size)
    if settings.compress or not settings.frames or not (warning or size > _LARGE_RAW_BYTES):
        return warning
    warning = warning or f"this job would write about {byte_size(size)} of raw frames"
    return f"{warning}; --compress jpeg would store about a tenth of that, and --compress h264 a fiftieth"


def summary_lines(name: str, facts: Mapping[str, Any]) -> Iterator[str]:
    totals, length = defaultdict(int, facts["totals"]), facts["settings"]["sequence_length"]
    padding = totals["padded_frames"] + totals["padding_clips"] * length
    clips, frames = counted(totals["clips"], "clip"), counted(totals["frames"], "frame")
    yield f"{name}: {clips}, {frames}, {byte_size(totals['bytes'])}"
    statuses = [
        f"{totals[status]:,} {status}" for status in ("ok", "partial", "failed", *["removed"] * bool(totals["removed"]))
    ]
    yield f"  videos    {', '.join(statuses)}" + f"; {totals['without_clips']:,} gave no clip" * bool(
        totals["without_clips"]
    )
    yield from _by_count("failed", facts["failures"])
    if decoders := [f"{totals[decoder]:,} {decoder}" for decoder in ("nvdec", "mixed", "cpu") if totals[decoder]]:
        yield f"  decoders  {', '.join(decoders)}"
    yield from _by_count("not on NVDEC", facts["fallbacks"])
    if totals["dropped_clips"]:
        yield f"  dropped   {counted(totals['dropped_clips'], 'clip')}, by --keep"
        if sum(facts["dropped"].values()) == totals["dropped_clips"]:  # not so once videos are redone or removed
            yield from _by_count("did not pass", facts["dropped"])
    if totals["clips"] and (padding or facts["format_version"] == 1):
        share = padding / (padding + totals["frames"])
        parts = f"{totals['padded_frames']:,} in short clips, {totals['padding_clips'] * length:,} in short batches"
        yield f"  padding   {share:.1%} of the stored frames ({parts})"
    yield from picture_lines(totals, "video", facts["settings"]["untagged"])
    if totals["lost_clips"]:
        yield f"  lost      {counted(totals['lost_clips'], 'clip')}; an update that can read the sources rebuilds them"
    if totals["shared_captions"]:
        videos, shots = counted(totals["shared_captions"], "video"), counted(totals["captioned_shots"], "shot")
        yield f"  note      {shots} of {videos} each carry their whole video's caption, which may not describe them"
    if totals["stretched"]:
        yield f"  note      {STRETCH_ADVICE.format(counted(totals['stretched'], 'video'))}"


def picture_lines(counts: Mapping[str, int], noun: str, untagged: str) -> Iterator[str]:
    """How many videos each correction applied to, and how many leave their colour matrix open."""
    if corrected := [f"{counts[name]:,} {words} ({name})" for name, words in _CORRECTED.items() if counts.get(name)]:
        yield f"  corrected {', '.join(corrected)}"
    if count := counts.get("untagged_hd"):
        read_as = "BT.601, as ffmpeg writes; if cameras made them, use --untagged by-size"
        if untagged != "bt601":
            read_as = f"BT.709, by --untagged {untagged}"
        yield f"  note      {counted(count, noun)} in HD without a colour matrix, read as {read_as}"


def changes_line(**counts: int) -> str:
    names = ("added", "relabelled", "redone", "removed", "skipped", "left")
    return "  changes   " + ", ".join(f"{counts.get(name, 0):,} {name}" for name in names)


def shape_lines(shapes: Mapping[str, int], enlarged: int) -> Iterator[str]:
    lines = [f"{shape}: {counted(count, 'clip')}" for shape, count in list(shapes.items())[:_SHAPES_SHOWN]]
    if rest := list(shapes.values())[_SHAPES_SHOWN:]:
        lines.append(f"{counted(len(rest), 'other shape')}: {counted(sum(rest), 'clip')}")
    yield from (f"  {'shapes' * (not index):<10}{line}" for index, line in enumerate(lines))
    if enlarged:
        yield f"  enlarged  {counted(enlarged, 'clip')}, from smaller frames"


def dataset_facts(location: Location) -> dict[str, Any]:
    """What `vidray info` shows, of a finished dataset or of a job's finished units."""
    ledger, shown = Ledger(location), ("format_version", "vidray_version", "settings", "device", "classes")
    if not ledger.manifest() and (plan := ledger.plan()):
        state = {"complete": False, "inputs": plan.bounds[-1]}
        return state | {name: asdict(plan)[name] for name in shown} | tally(ledger.markers().values())
    manifest = (reader := Reader(location)).manifest
    state = {"complete": True, "inputs": manifest["totals"]["videos"]}
    state |= {name: manifest[name] for name in (*shown, "revision", "fields", *KINDS) if name in manifest}
    return state | ({"scores": _quantiles(reader)} if reader.settings.scores and manifest["totals"]["clips"] else {})


def _quantiles(reader: Reader) -> dict[str, dict[str, float]]:
    clips = reader.table("clips", ["scores", "is_padding"]).filter(~pc.field("is_padding")).flatten()
    return {
        name: {f"{share}%": float(np.percentile(clips[f"scores.{name}"].to_numpy(), share)) for share in _PERCENTILES}
        for name in SCORES
    }


def info_lines(name: str, facts: Mapping[str, Any]) -> Iterator[str]:
    if not facts["complete"]:
        yield f"Unfinished: {facts['totals']['videos']:,} of {counted(facts['inputs'], 'video')} done"
    yield from summary_lines(name, facts)
    yield from shape_lines(facts.get("shapes", {}), facts["totals"].get("enlarged_clips", 0))
    for score, quantiles in facts.get("scores", {}).items():
        yield f"  {score:<10} " + "  ".join(f"{share}: {value:.4g}" for share, value in quantiles.items())
    if fields := [f"{field} ({kind['dtype']}, {kind['encoding']})" for field, kind in facts.get("fields", {}).items()]:
        yield f"  fields    {', '.join(fields)}"
    settings = (
        f"{key}={value}".replace(" ", "")
        for key, value in facts["settings"].items()
        if value is not None and (value is not False or getattr(DEFAULTS, key, None))  # or switched off
    )
    yield f"  settings  {' '.join(settings)}"
    yield f"  classes   {len(facts['classes']):,}"
    written = f"by vidray {facts['vidray_version']} on the {facts['device']}, format {facts['format_version']}"
    yield f"  written   {written}" + f", revision {facts.get('revision')}" * bool(facts.get("revision"))


def _by_count(what: str, causes: Mapping[str, int]) -> Iterator[str]:
    for cause, count in list(causes.items())[:_CAUSES_SHOWN]:
        yield f"            {count:,} {what}: {cause}"
    if rest := sum(list(causes.values())[_CAUSES_SHOWN:]):
        yield f"            {rest:,} {what}: other causes, which the videos table gives"

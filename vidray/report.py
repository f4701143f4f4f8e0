"""What vidray says: the summary, `vidray info`, and warnings."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from tqdm import tqdm

from .errors import DatasetError
from .settings import DEFAULTS
from .store.format import FORMAT_VERSION, read_index
from .store.ledger import Ledger, tally
from .store.location import Location

_CAUSES_SHOWN = 8
STRETCH_ADVICE = "stretching changes the aspect of {} by over 20%; --fit crop or --fit pad would keep it"


@dataclass(frozen=True)
class Console:
    quiet: bool

    def tell(self, line: str) -> None:
        if not self.quiet:
            tqdm.write(line, sys.stderr)

    def warn(self, line: str) -> None:
        tqdm.write(f"Warning: {line}", sys.stderr)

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


def summary_lines(name: str, facts: Mapping[str, Any]) -> Iterator[str]:
    totals, length = facts["totals"], facts["settings"]["sequence_length"]
    padding = totals["padded_frames"] + totals["padding_clips"] * length
    clips, frames = counted(totals["clips"], "clip"), counted(totals["frames"], "frame")
    yield f"{name}: {clips}, {frames}, {byte_size(totals['bytes'])}"
    statuses = ", ".join(f"{totals[status]:,} {status}" for status in ("ok", "partial", "failed"))
    yield f"  videos    {statuses}" + f"; {totals['without_clips']:,} gave no clip" * bool(totals["without_clips"])
    yield from _by_count("failed", facts["failures"])
    if decoders := [f"{totals[decoder]:,} {decoder}" for decoder in ("nvdec", "mixed", "cpu") if totals[decoder]]:
        yield f"  decoders  {', '.join(decoders)}"
    yield from _by_count("not on NVDEC", facts["fallbacks"])
    if totals["clips"]:
        share = padding / (padding + totals["frames"])
        parts = f"{totals['padded_frames']:,} in short clips, {totals['padding_clips'] * length:,} in short batches"
        yield f"  padding   {share:.1%} of the stored frames ({parts})"
    if totals["stretched"]:
        yield f"  note      {STRETCH_ADVICE.format(counted(totals['stretched'], 'video'))}"


def dataset_facts(location: Location) -> dict[str, Any]:
    """What `vidray info` shows, of a finished dataset or of a job's finished units."""
    ledger, shown = Ledger(location), ("vidray_version", "settings", "device", "classes")
    if not ledger.index() and (plan := ledger.plan()):
        markers = ledger.markers().values()
        state = {"complete": False, "format_version": FORMAT_VERSION, "inputs": plan.bounds[-1]}
        return state | {name: asdict(plan)[name] for name in shown} | tally(markers)
    try:
        index = read_index(location)
    except DatasetError as error:
        raise DatasetError(str(error).replace("is unfinished", "is unfinished and has no plan yet")) from None
    state = {"complete": True, "format_version": index["format_version"], "inputs": index["totals"]["videos"]}
    return state | {name: index[name] for name in (*shown, "totals", "failures", "fallbacks")}


def info_lines(name: str, facts: Mapping[str, Any]) -> Iterator[str]:
    if not facts["complete"]:
        yield f"Unfinished: {facts['totals']['videos']:,} of {counted(facts['inputs'], 'video')} done"
    yield from summary_lines(name, facts)
    settings = (
        f"{key}={value}".replace(" ", "")
        for key, value in facts["settings"].items()
        if value is not None and (value is not False or getattr(DEFAULTS, key, None))  # or switched off
    )
    yield f"  settings  {' '.join(settings)}"
    yield f"  classes   {len(facts['classes']):,}"
    yield f"  written   by vidray {facts['vidray_version']} on the {facts['device']}, format {facts['format_version']}"


def _by_count(what: str, causes: Mapping[str, int]) -> Iterator[str]:
    for cause, count in list(causes.items())[:_CAUSES_SHOWN]:
        yield f"            {count:,} {what}: {cause}"
    if rest := sum(list(causes.values())[_CAUSES_SHOWN:]):
        yield f"            {rest:,} {what}: other causes, which the videos table gives"

"""Measure vidray's job, its loader and one video against their peers, on inputs shaped like public datasets."""

import argparse
import json
import os
import shlex
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vidray.video.cuda.device import choose_device

from . import card
from .inputs import encode_all
from .job_rows import Contest
from .page import row_lines, write_page
from .rows import Row, measure_row
from .stream import NVDEC_VARIABLE
from .workloads import FURTHER_WORKLOADS, WORKLOADS, Workload

_MODES = Path(__file__).with_name("modes.json")
# Each part's workloads, grouped so that a part should take under nine minutes on a GPU host.
_PARTS = {
    "large-frames": ["dense", "web", "phone"],
    "long-files": ["long", "segments", "glance"],
    "small-files": ["short", "avi"],
    "loader": ["web", "short", "avi"],
    "one-video": [],
}
_FURTHER_PARTS = {"whole-jobs": ["web", "short", "avi"], "ceilings": [workload.name for workload in WORKLOADS]}


def main() -> None:
    options = _parser().parse_args()
    os.environ[NVDEC_VARIABLE] = options.nvdec
    if options.cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    if options.parts and not find_spec("torchcodec"):
        raise SystemExit("The peers need the extra [benchmark].")
    saved = json.loads(options.json.read_text()) if options.json.exists() else {}
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        for part in options.parts:
            began = time.monotonic()
            _measure(part, options, Path(scratch), saved)
            print(f"{part} took {time.monotonic() - began:.0f} s", flush=True)
    if options.chart:
        from .chart import draw_chart

        draw_chart(saved["job"]["rows"], options.chart)
    if options.page:
        write_page(saved, options.page)


def _parser() -> argparse.ArgumentParser:
    names = [workload.name for workload in WORKLOADS + FURTHER_WORKLOADS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="loop this video to make the inputs (default: a generated scene)")
    parser.add_argument("--parts", nargs="*", choices=[*_PARTS, *_FURTHER_PARTS], default=list(_PARTS))
    parser.add_argument("--workloads", nargs="+", choices=names, help="in place of each part's own")
    parser.add_argument("--device", choices=("auto", "gpu", "cpu"), default="auto")
    parser.add_argument("--nvdec", choices=("auto", "library"), default="auto", help="for vidray's steady rate")
    parser.add_argument("--cores", type=int, help="hold the loaders and the readers of one video to so many")
    parser.add_argument("--search", action="store_true", help=f"find each peer's best mode again, for {_MODES.name}")
    parser.add_argument("--repeats", type=int, help="turns of each contender (default: 3 near a target, else 1)")
    parser.add_argument("--scale", type=float, default=1, help="multiply the number of files, or the long one's length")
    parser.add_argument("--also", action="append", default=[], metavar="FLAGS", help="also whole jobs with these flags")
    parser.add_argument("--baseline", type=Path, help="set whole jobs against those of this checkout")
    parser.add_argument("--inputs", type=Path, help="keep the generated files here, for the next run")
    parser.add_argument("--folder", type=Path, help="a disk for inputs and compressed datasets; raw ones go to memory")
    parser.add_argument("--json", type=Path, default=Path("figures.json"), help="add every figure to this file")
    parser.add_argument("--chart", type=Path, help="draw that file's steady rates here, as PNG or SVG")
    parser.add_argument("--page", type=Path, help="write that file's tables into this page, between their marks")
    return parser


def _measure(part: str, options: argparse.Namespace, scratch: Path, saved: dict[str, Any]) -> None:
    """The files are written after each row, so that a stopped run keeps its figures."""
    on_gpu = choose_device(options.device)[0] == "gpu"
    machine = f"{card.name() if on_gpu else 'no GPU'}, {len(os.sched_getaffinity(0))} cores"
    known_modes = json.loads(_MODES.read_text())
    modes = {} if options.search else dict(known_modes)
    for row in _rows(part, options, on_gpu, scratch):
        figures = measure_row(row, modes, options.repeats)
        print(*row_lines(row, figures), sep="\n", flush=True)
        if saved.get(row.table, {}).get("machine") != machine:  # one table never mixes two
            saved[row.table] = {"machine": machine, "is_time": row.is_time, "rows": {}}
        saved[row.table]["rows"][row.name] = figures
        options.json.write_text(json.dumps(saved, indent=1) + "\n")
        if not modes.items() <= known_modes.items():
            _MODES.write_text(json.dumps(known_modes | modes, indent=1, sort_keys=True) + "\n")


def _rows(part: str, options: argparse.Namespace, on_gpu: bool, scratch: Path) -> Iterator[Row]:
    folder = options.inputs or scratch
    folder.mkdir(exist_ok=True)
    if part == "one-video":
        from .one_video import CASES, rows_of

        encode_all([Workload(case.name, (case.encode,), files=1) for case in CASES], folder, options.source)
        yield from (row for case in CASES for row in rows_of(case, folder, on_gpu))
        return

    names = options.workloads or (_PARTS | _FURTHER_PARTS)[part]
    workloads = [workload.scaled(options.scale) for workload in WORKLOADS + FURTHER_WORKLOADS if workload.name in names]
    encode_all(workloads, folder, options.source)
    for workload in workloads:
        contest = Contest(workload, folder, on_gpu)
        if part == "loader":
            from .loaders import loader_rows

            yield from loader_rows(workload, folder, on_gpu)
        elif part == "whole-jobs":
            yield from (contest.whole_row(shlex.split(more), options.baseline, scratch) for more in ("", *options.also))
        elif part == "ceilings":
            yield contest.ceiling_row()
        else:
            yield contest.steady_row(workload.name)
            if part == "small-files" and on_gpu:
                yield Contest(workload, folder, on_gpu=False).steady_row(f"{workload.name}, on the cores")

"""A row of a table sets vidray against its peers. Each peer runs in its best mode, and all take turns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from .targets import TARGETS

OWN = "vidray"
STEP_SLOWDOWN = "step's slowdown"
START_UP = "start-up, s"
Measures = dict[str, float]  # by label; contenders are compared by the first
Measure = Callable[[], Measures]
Figures = dict[str, dict[str, Any]]  # by contender: its "measures", each for every turn; its "mode"; or why it "cannot"
_CLOSE_TO_TARGET = (0.8, 1.1)  # as shares of it
_TURNS_IF_CLOSE = 3


@dataclass(frozen=True)
class Row:
    """How to measure each contender once. A peer has a way for each of its modes."""

    table: str
    name: str
    own: Measure
    peers: Mapping[str, Mapping[str, Measure]] = field(default_factory=dict)
    is_time: bool = False  # so less is better
    task: str = ""  # under which the peers' modes are kept, if they have several


def measure_row(row: Row, modes: dict[str, str], turns: int | None) -> Figures:
    """`modes` has the peers' best, and gets those that are found here. By default only a close result is repeated.

    A shared host's speed drifts by a fifth within minutes, so no contender has all its turns in a row. A peer that
    fails is left out, and a failure of vidray ends the run.
    """
    figures: Figures = {}
    contenders: dict[str, Measure] = {}
    for peer, own_modes in row.peers.items():
        try:
            mode = _best_mode(row, peer, modes)
            figures[peer] = {"mode": mode, "measures": _as_turns(own_modes[mode]())}
            contenders[peer] = own_modes[mode]
        except (RuntimeError, OSError) as error:
            figures[peer] = {"cannot": str(error)}
    figures[OWN] = {"measures": _as_turns(row.own())}

    if turns is None:
        best, ratio = best_peer(figures, row.is_time)
        low, high = _CLOSE_TO_TARGET
        is_close = low <= ratio / TARGETS.get((row.table, row.name), 1) <= high
        has_step = STEP_SLOWDOWN in figures[OWN]["measures"]  # a slowdown of a tenth is no more than one turn's noise
        turns = _TURNS_IF_CLOSE if is_close or has_step else 1
        contenders = {name: measure for name, measure in contenders.items() if name == best}
    for _ in range(turns - 1):
        for name, measure in (contenders | {OWN: row.own}).items():
            for label, value in measure().items():
                figures[name]["measures"][label].append(value)
    return figures


def main_figure(contender: Mapping[str, Any]) -> float:
    return float(median(next(iter(contender["measures"].values()))))


def best_peer(figures: Figures, is_time: bool) -> tuple[str | None, float]:
    """Its name, and how many times as fast as it vidray is."""
    own = main_figure(figures[OWN])
    peers = {name: main_figure(peer) for name, peer in figures.items() if name != OWN and "measures" in peer}
    ratios = {name: figure / own if is_time else own / figure for name, figure in peers.items()}
    return min(ratios.items(), key=lambda item: item[1], default=(None, 0.0))


def _as_turns(measures: Measures) -> dict[str, list[float]]:
    return {label: [value] for label, value in measures.items()}


def _best_mode(row: Row, peer: str, modes: dict[str, str]) -> str:
    """The figures of the search are not used, since the best of them owes something to luck."""
    key = f"{row.task}: {peer}"
    own_modes = row.peers[peer]
    if len(own_modes) == 1:
        return next(iter(own_modes))
    if modes.get(key) not in own_modes:
        found = {}
        for mode, measure in own_modes.items():
            try:
                found[mode] = next(iter(measure().values()))
                print(f"  {peer}, {mode}: {found[mode]:,.0f}", flush=True)
            except (RuntimeError, OSError) as error:
                print(f"  {peer}, {mode}: {error}", flush=True)
        if not found:
            raise RuntimeError("none of its modes gives the right frames")
        modes[key] = (min if row.is_time else max)(found, key=found.__getitem__)
    return modes[key]

"""The figures as text: lines for the terminal, and the tables of the performance page."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import median
from typing import Any

from .rows import OWN, START_UP, STEP_SLOWDOWN, Figures, Row, best_peer, main_figure

_FURTHER_COLUMNS = (STEP_SLOWDOWN, START_UP)  # of vidray's other measures, those that the page shows


def row_lines(row: Row, figures: Figures) -> Iterator[str]:
    peer, ratio = best_peer(figures, row.is_time)
    yield f"{row.table}, {row.name}" + (f": vidray is {ratio:.2f} times as fast as {peer}" if peer else "")
    for name, contender in figures.items():
        measures = [f"{label} {_spread_of(values)}" for label, values in contender.get("measures", {}).items()]
        mode = f" ({contender['mode']})" if contender.get("mode") else ""
        yield f"  {name}{mode}: {'; '.join(measures) or contender['cannot']}"


def write_page(saved: Mapping[str, Any], page: Path) -> None:
    page.write_text(with_tables(saved, page.read_text()))


def with_tables(saved: Mapping[str, Any], page: str) -> str:
    """A table goes between `<!-- NAME -->` and `<!-- end -->`."""

    def filled(place: re.Match[str]) -> str:
        return "\n".join([f"<!-- {place[1]} -->", *_table_lines(saved[place[1]]), "<!-- end -->"])

    return re.sub(rf"<!-- ({'|'.join(saved)}) -->.*?<!-- end -->", filled, page, flags=re.DOTALL)


def _table_lines(table: Mapping[str, Any]) -> Iterator[str]:
    """A peer that cannot take a row's files says so, and one that has no place in the row has a dash."""
    rows: dict[str, Figures] = table["rows"]
    peers = list(dict.fromkeys(name for figures in rows.values() for name in figures if name != OWN))
    unit = next(iter(next(iter(rows.values()))[OWN]["measures"]))
    further = [label for label in _FURTHER_COLUMNS if any(label in row[OWN]["measures"] for row in rows.values())]
    heads = [*peers, OWN, "Times as fast as the best", *map(str.capitalize, further)]
    yield f"| {unit.capitalize()}, on {table['machine']} | {' | '.join(heads)} |"
    yield "|---" * (len(heads) + 1) + "|"
    for name, figures in rows.items():
        peer, ratio = best_peer(figures, table["is_time"])
        cells = [_cell(figures.get(contender)) for contender in (*peers, OWN)]
        cells.append(f"{ratio:.2f}" if peer else "-")
        own = figures[OWN]["measures"]
        cells += [_number(median(own[label])) if label in own else "-" for label in further]
        yield f"| {name} | {' | '.join(cells)} |"


def _cell(contender: Mapping[str, Any] | None) -> str:
    if contender is None:
        return "-"
    return _number(main_figure(contender)) if "measures" in contender else "cannot read it"


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 30 else 1 if value >= 3 else 2}f}"


def _spread_of(values: list[float]) -> str:
    middle, low, high = (_number(pick(values)) for pick in (median, min, max))
    return f"{middle} ({low} to {high})" if len(values) > 1 else middle

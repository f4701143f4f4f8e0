"""Find the rows of totals that spreadsheets put under a table."""

import re
from typing import Any

from .cells import is_blank
from .columns import VIDEO_END, Columns

_SUMMARY = re.compile(
    r"\s*((grand|sub)[ -]?)?"
    r"(totals?|totale|totaal|sum|summe|gesamt|ergebnis|average|mean|count|итого|合计|合計)\s*:?\s*",
    re.IGNORECASE,
)
_LAST_ROWS = 5


def find_summary_rows(columns: Columns, path_column: str | None) -> list[int]:
    """The rows that start with a word such as "Total", and name no video. The caller checks that no such file exists.

    Where paths come from a template, only the last rows are looked at: elsewhere such a word is a label.
    """
    count = len(columns.lines)
    suspects = set(range(max(count - _LAST_ROWS, 0), count))
    if path_column:
        paths = columns.cells(path_column)
        suspects |= {row for row, path in enumerate(paths) if is_blank(path) or _is_summary_word(path)}
    rows = sorted(suspects)
    chosen = columns.only(rows)
    cells_by_row = zip(*map(chosen.cells, chosen.values), strict=True)
    return [row for row, cells in zip(rows, cells_by_row, strict=True) if _is_summary(cells)]


def _is_summary(cells: tuple[Any, ...]) -> bool:
    filled = [str(cell) for cell in cells if not is_blank(cell) and str(cell).strip()]
    if not filled or not _is_summary_word(filled[0]) or any(map(VIDEO_END.search, filled)):
        return False
    # A label such as "sum" has an id or a path beside it, where a row of totals has numbers.
    return all(re.fullmatch(r"[-+\d.,:%\s]+|rows|videos|files|clips", cell) for cell in filled[1:])


def _is_summary_word(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_SUMMARY.fullmatch(cell))

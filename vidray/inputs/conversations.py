"""Lists for language models, in LLaVA's style or the chat style. A row has a conversation, and as a rule one medium."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from ..clip import JSON_MEMBER
from ..redaction import without_secrets
from ..words import counted
from .columns import PATH_NAMES, Columns, column_key

_CONVERSATION_NAMES = ("conversations", "conversation", "messages")
_MEDIA_NAMES = (*PATH_NAMES, "videos", "image", "images")
_JSON_CELL = pa.struct({JSON_MEMBER: pa.string()})


def conversation_column(names: Iterable[str]) -> str | None:
    return next((name for name in names if column_key(name) in _CONVERSATION_NAMES), None)


def with_one_medium(name: str, columns: Columns, notes: list[str]) -> Columns:
    """The rows that have exactly one video or image, which then stands in a single column."""
    by_key = {column_key(written): written for written in columns.values}
    path_column = next((by_key[key] for key in PATH_NAMES if key in by_key), None)
    holders = [
        by_key[key] for key in _MEDIA_NAMES if key in by_key and (key not in PATH_NAMES or by_key[key] == path_column)
    ]
    cells = [columns.cells(holder) for holder in holders]
    media = [
        [path for column in cells for path in _paths_in(column[row])] or list(_paths_in_turns(turns))
        for row, turns in enumerate(columns.cells(conversation_column(columns.values) or ""))
    ]
    for is_meant, what in ((lambda count: not count, "no video or image"), (lambda count: count > 1, "several media")):
        lines = [line for line, paths in zip(columns.lines, media, strict=True) if is_meant(len(paths))]
        if lines:
            notes.append(f"{name}: passed over {counted(len(lines), 'row')} with {what}, such as line {lines[0]}")
    rows = [row for row, paths in enumerate(media) if len(paths) == 1]
    kept = columns.only(rows)
    others = {written: column for written, column in kept.values.items() if written not in holders}
    kept.values = {path_column or "path": [media[row][0] for row in rows], **others}
    return kept


def _paths_in(cell: Any) -> list[Any]:
    return [path for path in (cell if isinstance(cell, list) else [cell]) if isinstance(path, str) and path]


def _paths_in_turns(turns: Any) -> Iterator[str]:
    """The chat style may name a medium in a part of a turn's content, as {"type": "video", "video": PATH}."""
    for turn in turns if isinstance(turns, list) else ():
        content = turn.get("content") if isinstance(turn, dict) else None
        for part in content if isinstance(content, list) else ():
            if isinstance(part, dict) and part.get("type") in ("video", "image"):
                yield from _paths_in(part.get(part["type"]) or part.get("path") or part.get("url"))


def as_written(cells: Any) -> Any:
    """The cells of a column. Where Arrow would refuse them or give others back, they are kept as JSON."""
    if not isinstance(cells, list):
        return cells
    with suppress(pa.ArrowException, OverflowError):
        if pa.array(cells).to_pylist() == cells:
            return cells
    return _as_json(cells)


def with_json_alike(tables: list[pa.Table]) -> list[pa.Table]:
    """A column that one table keeps as JSON is kept so in all. Beside a conversation, so is one whose types differ."""
    kinds = {(field.name, field.type) for table in tables for field in table.schema if field.type != pa.null()}
    names = {name for name, kind in kinds if kind == _JSON_CELL}
    if conversation_column(name for name, _ in kinds):
        names |= {name for name, count in Counter(name for name, _ in kinds).items() if count > 1}

    def alike(name: str, column: pa.ChunkedArray) -> Any:
        return _as_json(column.to_pylist()) if name in names and column.type != _JSON_CELL else column

    return [pa.table({name: alike(name, table[name]) for name in table.column_names}) for table in tables]


def _as_json(cells: list[Any]) -> pa.Array:
    texts = [json.dumps(without_secrets(cell), default=str) for cell in cells]
    return pa.array([{JSON_MEMBER: text} for text in texts], _JSON_CELL)

"""Text lists whose cells are divided by spaces: DALI's `path [label [start [end]]]`, or those that --header names."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

from .columns import DALI_COLUMNS, HEADER_WITHIN_LINES, PATH_NAMES, VIDEO_END, Columns, column_key, in_parts, is_remark
from .text import Lines, ListError, ahead, content

_WORD = re.compile(r"\"([^\"]*)\"|'([^']*)'(?!\S)|(\S+)")
_TRAILING_REMARK = re.compile(r"\s#(\s.*|[^\d\s].*)?$")


def read_dali(name: str, lines: Lines, notes: list[str], size: int | None) -> Iterator[Columns]:
    return _read(name, lines, DALI_COLUMNS, _split_dali_line, notes, size)


def read_words(name: str, lines: Lines, header: Sequence[str], notes: list[str], size: int | None) -> Iterator[Columns]:
    keys = list(map(column_key, header))
    if len(keys) > len(set(keys)):
        raise ListError(name, 1, "--header gives two columns one name")
    return _read(name, lines, keys, partial(_split_words, keys), notes, size)


def refuse_frame_counts(name: str, columns: Columns) -> None:
    """TSN and MMAction2 list a folder of frames as `path count label`, which would pass for `path label start`."""
    if tuple(columns.values) != DALI_COLUMNS:
        return
    for line, path, label, start, end in zip(columns.lines, *map(columns.cells, DALI_COLUMNS), strict=True):
        if label.isdecimal() and start.isdecimal() and not end and not VIDEO_END.search(path):
            advice = "add --header path,count,label or --header path,label,start"
            raise ListError(name, line, f"{label} could be the count of frames or the label; {advice}")


def _read(
    name: str, lines: Lines, keys: Sequence[str], split: Callable[[str], list[str]], notes: list[str], size: int | None
) -> Iterator[Columns]:
    names_videos = any(VIDEO_END.search(line) for _, line in islice(ahead(lines), HEADER_WITHIN_LINES))
    may_be_a_title = names_videos
    for some_lines in in_parts(content(lines), size):
        rows: list[list[str]] = []
        numbers: list[int] = []
        doubtful: list[int] = []
        remarks = 0
        for number, line in some_lines:
            has_hash = line.startswith("#")
            if has_hash and (is_remark(line) or (names_videos and not VIDEO_END.search(line))):
                remarks += 1
                continue
            line = line.strip(",;\t| ")
            if not line:
                continue
            if may_be_a_title and not re.search(r"\.\w*[A-Za-z]|^\S*/", line):
                _refuse_other_header(name, number, line, keys)
                notes.append(f"{name}, line {number}: taken for a title or header, since it names no file")
                continue
            try:
                cells = split(line)
            except ValueError as error:
                if not has_hash:
                    raise ListError(name, number, str(error)) from None
                remarks += 1
                continue
            if has_hash:
                doubtful.append(len(numbers))
            may_be_a_title &= has_hash
            rows.append(cells)
            numbers.append(number)
        columns = [[cells[place] if place < len(cells) else "" for cells in rows] for place in range(len(keys))]
        yield Columns(dict(zip(keys, columns, strict=True)), numbers, remarks=remarks, doubtful=doubtful)


def _refuse_other_header(name: str, number: int, line: str, keys: Sequence[str]) -> None:
    first, *others = line.lower().split()
    if first in PATH_NAMES and {*others} & {*keys} and others != [*keys[1 : len(others) + 1]]:
        raise ListError(name, number, f"a .txt list's columns are {', '.join(keys)}; name others with --header")


def _split_words(keys: Sequence[str], line: str) -> list[str]:
    cells = []
    for key in keys[:-1]:
        if key in PATH_NAMES and line[:1] not in "\"'" and (end := VIDEO_END.search(line)):
            cell = line[: end.end()]
            taken = end.end()
        elif word := _WORD.match(line):
            cell = "".join(word.groups(""))
            taken = word.end()
        else:
            break
        cells.append(cell)
        line = line[taken:].lstrip()
    return [*cells, line[1:-1] if re.fullmatch('"[^"]*"', line) else line]


def _split_dali_line(line: str) -> list[str]:
    ends = [] if line[0] in "\"'" else list(VIDEO_END.finditer(line.partition(" # ")[0]))
    if len(ends) > 1:
        raise ValueError("the line names more than one video; put quotes round the path")
    cells, rest = ([line[: ends[0].end()]], line[ends[0].end() :]) if ends else ([], line)
    if ends and rest[:1].strip():
        raise ValueError("cells are divided by something other than spaces; save the list as a CSV with a header")
    rest = _TRAILING_REMARK.sub("", rest)
    if "\t" in rest.strip() or rest.startswith("\t"):
        cells += [cell.strip().strip('"') for cell in rest.removeprefix("\t").split("\t")]
    else:
        cells += ["".join(groups) for groups in _WORD.findall(rest)]
    if len(cells) > len(DALI_COLUMNS):
        raise ValueError(
            "more cells than path, label, start, end; put quotes round a cell with spaces, or use --header"
        )
    if not ends and line[0] not in "\"'" and len(cells) > 1 and "." not in cells[0] and not cells[1].isdecimal():
        raise ValueError("cannot tell where the path ends; put quotes round it")
    return cells

"""Text lists whose cells are divided by commas, tabs, semicolons or bars."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from .columns import DALI_COLUMNS, HEADER_WITHIN_LINES, PATH_NAMES, VIDEO_END, Columns, column_key, in_parts, is_remark
from .text import MAX_LINE_CHARACTERS, Lines, ListError, ahead, content


def find_header(unread: Lines, path_keys: set[str], delimiters: str) -> tuple[int, str, list[str]] | None:
    """The header's line number, its delimiter and its names. A title or comments may stand above it."""
    lines = [line for _, line in islice(ahead(unread), 2 * HEADER_WITHIN_LINES)]
    best = None
    best_score = (False, False)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    for number, line in content(enumerate(lines[:HEADER_WITHIN_LINES], 1)):
        if VIDEO_END.search(line) and not line.startswith("#") and best:
            break
        for delimiter in delimiters:
            cells = _cells(lines[number - 1].lstrip("#"), delimiter)
            keys = [column_key(cell) for cell in cells]
            named = path_keys <= set(keys) if path_keys else not set(keys).isdisjoint(PATH_NAMES)
            score = (not line.startswith("#"), sum(map(bool, keys)) > 1)
            if not named or any(map(VIDEO_END.search, cells)) or (best and score <= best_score):
                continue
            if path_keys or not _is_a_row(keys, lines[number : number + HEADER_WITHIN_LINES], delimiter):
                best = (number, delimiter, keys)
                best_score = score
    return best


def find_delimiter(lines: Lines, delimiters: str, is_table: bool) -> str | None:
    """Of a list without a header: the first one after a video's name, or else the commonest. None for spaces."""
    rows = [line for _, line in islice(content(ahead(lines)), HEADER_WITHIN_LINES) if not line.startswith("#")]
    after_names = [line[end.end() :].lstrip("\"'")[:1] for line in rows if (end := VIDEO_END.search(line))]
    found = next((mark for mark in after_names if mark and mark in delimiters), None)
    if found:
        return found
    starts = rows if is_table else [line.partition(" ")[0] for line in rows]
    commonest = max(delimiters, key=lambda delimiter: sum(delimiter in line for line in starts))
    return commonest if 2 * sum(commonest in line for line in starts) >= max(len(starts), 1) else None


def read_table(
    name: str, lines: Lines, header_line: int, delimiter: str, keys: list[str], path_keys: set[str], size: int | None
) -> Iterator[Columns]:
    above = [(number, line.startswith("#"), line) for number, line in content(islice(lines, header_line - 1))]
    for number, has_hash, line in above:
        if VIDEO_END.search(line) and not has_hash:
            raise ListError(name, number, f"a video is named above the header, which is on line {header_line}")
    _, header = next(lines)
    rows = _Rows(name, lines, delimiter, keys, delimiter + " " in header or " " + delimiter in header)
    rows.remarks = sum(has_hash for _, has_hash, _ in above)
    return rows.parts(header_line, path_keys, size, takes_rest=False)


def read_headerless(
    name: str, lines: Lines, delimiter: str, header: Sequence[str], notes: list[str], size: int | None
) -> Iterator[Columns]:
    titles_end = 0
    for number, line in content(ahead(lines)):
        if line.startswith("#") or len(header) == 1 or VIDEO_END.search(line):
            break
        if delimiter in line.strip(delimiter) and not line.startswith("sep="):
            break
        titles_end = number
        if line.strip(delimiter):
            notes.append(f"{name}, line {number}: taken for a title, since it has one cell")
    list(islice(lines, titles_end))
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    rows = _Rows(name, lines, delimiter, list(map(column_key, header)), False)
    return rows.parts(max(titles_end, 1), set(), size, takes_rest=True)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _is_a_row(keys: list[str], later: list[str], delimiter: str) -> bool:
    """A table without a header may have a label such as `video`. Then no path stands below that."""
    column = next(index for index, key in enumerate(keys) if key in PATH_NAMES)
    below = [column_key(cells[column]) for line in later if len(cells := _cells(line, delimiter)) > column]
    if any(re.search(r"[./\\]", cell) for cell in below) or sum(map(bool, keys)) < 2:
        return False
    return keys[column] in below or any(re.search(r"[\d./]", key) for key in keys)


class _Rows:
    def __init__(self, name: str, lines: Lines, delimiter: str, keys: list[str], is_spaced: bool) -> None:
        self._name = name
        self._lines = lines
        self._delimiter = delimiter
        self._keys = keys
        self._is_spaced = is_spaced
        self.remarks = 0

    def parts(self, header_line: int, path_keys: set[str], size: int | None, takes_rest: bool) -> Iterator[Columns]:
        keys = self._keys
        repeated = {key for key in keys if key and keys.count(key) > 1}
        if repeated:
            raise ListError(self._name, header_line, f"two columns are named {min(repeated)}")
        starts_with_text = keys[0] not in (*PATH_NAMES, *DALI_COLUMNS, *path_keys)
        for rows in in_parts(self._split(), size):
            yield self._columns(rows, starts_with_text, takes_rest)
            self.remarks = 0

    def _columns(self, rows: list[tuple[int, list[str], bool]], starts_with_text: bool, takes_rest: bool) -> Columns:
        name = self._name
        delimiter = self._delimiter
        keys = self._keys
        columns: list[list[str]] = [[] for _ in keys]
        numbers: list[int] = []
        doubtful: list[int] = []
        for number, cells, has_hash in rows:
            may_be_header = cells[0].lstrip()[:1].lower() == keys[0][:1]
            if may_be_header and list(map(column_key, cells)) == keys:  # from joining two lists
                continue
            if len(cells) > len(keys) and any(cell.strip() for cell in cells[len(keys) :]):
                if takes_rest:
                    cells[len(keys) - 1 :] = [delimiter.join(cells[len(keys) - 1 :])]
                elif has_hash:
                    self.remarks += 1
                    continue
                else:
                    advice = f"put quotes round a cell with {delimiter!r}"
                    raise ListError(name, number, f"{len(cells)} cells under a header of {len(keys)}; {advice}")
            if len(cells) == 1 < len(keys) and not has_hash and re.search(VIDEO_END.pattern + "[,;\t|]", cells[0]):
                raise ListError(
                    name, number, f"the header divides its cells with {delimiter!r}, and this line does not"
                )
            # A caption that starts with a hashtag is no remark, even if its video is missing.
            if has_hash and not (starts_with_text and any(map(VIDEO_END.search, cells[1:]))):
                doubtful.append(len(numbers))
            for column, cell in zip(columns, cells + [""] * (len(keys) - len(cells)), strict=False):
                column.append(cell.strip() if self._is_spaced else cell)
            numbers.append(number)
        named = {key or f"column_{i}": column for i, (key, column) in enumerate(zip(keys, columns, strict=True), 1)}
        values = {key: column for key, column in named.items() if key in keys or any(map(str.strip, column))}
        return Columns(values, numbers, delimiter == ",", self.remarks, doubtful)

    def _split(self) -> Iterator[tuple[int, list[str], bool]]:
        for number, line in self._lines:
            has_hash = line.lstrip().startswith("#")
            if has_hash and is_remark(line):
                self.remarks += 1
                continue
            cells = line.split(self._delimiter)
            if '"' in line:
                try:
                    cells = self._quoted(line)
                except csv.Error as error:
                    # Tab-separated files often leave quotes as they are.
                    if self._delimiter != "\t" and not has_hash:
                        cause = f"a quote is not closed where its cell ends ({error})"
                        raise ListError(self._name, number, cause) from None
            if any(map(str.strip, cells)):
                yield number, cells, has_hash

    def _quoted(self, first: str) -> list[str]:
        """The row that starts on this line. Any further lines of it are taken."""
        delimiter = self._delimiter
        rest = (line.rstrip(" ") + "\n" for _, line in chain([(0, first)], ahead(self._lines)))
        if self._is_spaced:
            rest = (re.sub(f'" +(?={re.escape(delimiter)})', '"', text) for text in rest)
        reader = csv.reader(rest, delimiter=delimiter, strict=True, skipinitialspace=self._is_spaced)
        cells = next(reader)
        others = [line for _, line in islice(ahead(self._lines), reader.line_num - 1)]
        if others and self._reads_as_row(first) and any(map(self._reads_as_row, others)):
            raise csv.Error("it runs on over lines that look like rows")
        list(islice(self._lines, len(others)))
        return cells

    def _reads_as_row(self, line: str) -> bool:
        is_full = line.count(self._delimiter) >= len(self._keys) - 1
        return is_full and (self._delimiter == "\t" or bool(VIDEO_END.search(line)))

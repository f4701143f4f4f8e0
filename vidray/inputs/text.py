"""Text files as people save them."""

import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice, tee
from typing import IO

import chardet

from ..errors import UsageError

# Each line after its number, and without its end. `ahead` looks at those to come.
Lines = Iterator[tuple[int, str]]

MAX_LINE_CHARACTERS = 1_000_000
_SAMPLE_BYTES = 4 << 20  # from which an encoding is told
_PASTED_LINES_MOST = 50_000  # a longer list was not copied from a chat
_UNDECODED = re.compile("[\udc80-\udcff]")
_BROKEN_ENCODING = "the text's encoding is broken or unknown; save the file as UTF-8"
_FENCE = re.compile(r"\s*(`{3,}|~{3,})[\w+-]*\s*")
_LEAD_IN = re.compile(r"#.*|[^,;\t|]* .*:")  # a heading, or a sentence such as "Here is the list:"
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
_CODE_PAGES = [
    "cp1252",
    "cp1250",
    "cp1251",
    "cp1253",
    "cp1254",
    "cp1255",
    "cp1256",
    "cp932",
    "gb18030",
    "cp949",
    "big5",
]


class ListError(UsageError):
    """A list cannot be read as it is written."""

    def __init__(self, name: str, line: int, cause: str) -> None:
        super().__init__(f"{name}, line {line}: {cause}")


def read_lines(name: str, file: IO[bytes], notes: list[str]) -> Lines:
    """The file is read only as far as its lines are taken."""
    lines: Iterator[str] = _checked_lines(name, file, notes)
    first = list(islice(lines, _PASTED_LINES_MOST))
    lines = chain(first, lines) if len(first) == _PASTED_LINES_MOST else iter(without_fence(name, first, notes))
    return tee(enumerate(lines, 1), 1)[0]


def ahead(lines: Lines) -> Lines:
    """The lines to come, without taking them. Memory is held for as long as the result is."""
    return tee(lines)[1]


def _checked_lines(name: str, file: IO[bytes], notes: list[str]) -> Iterator[str]:
    """Only CR and LF end a line: captions may hold Unicode's other breaks."""
    file.seek(0)
    blocks = iter(partial(file.read, _SAMPLE_BYTES), b"")
    first = next(blocks, b"")
    encoding = _encoding_of(
        name, next((block for block in chain([first], blocks) if not block.isascii()), first), notes
    )
    file.seek(0)
    text = io.TextIOWrapper(file, encoding, errors="surrogateescape", newline="")  # type: ignore[type-var]
    number = 0
    earlier = ""
    try:
        for written in iter(partial(text.readline, MAX_LINE_CHARACTERS + len("\r\n")), ""):
            is_second_end = written == "\r\n" and earlier.endswith("\r")  # Python's csv writes CR CR LF on Windows
            earlier = written
            if is_second_end:
                continue
            number += 1
            line = written.rstrip("\r\n\x1a").lstrip("\ufeff")
            if len(line) > MAX_LINE_CHARACTERS:
                raise ListError(name, number, f"the line is longer than {MAX_LINE_CHARACTERS:,} characters")
            if not line.isascii() and _UNDECODED.search(line):
                raise ListError(name, number, _BROKEN_ENCODING)
            if "\0" in line:
                raise ListError(name, number, "this is not a text file")
            yield line
    except UnicodeError:
        raise ListError(name, number + 1, _BROKEN_ENCODING) from None
    finally:
        if not file.closed:
            text.detach()  # which would else close the file


def without_fence(name: str, lines: list[str], notes: list[str]) -> list[str]:
    """Blank the Markdown fence round a list that was copied from a chat or a README. Lines keep their numbers."""
    first = next((number for number, line in content(enumerate(lines, 1)) if not _LEAD_IN.fullmatch(line)), None)
    if first is None:
        return lines
    last = next(number for number in range(len(lines), 0, -1) if lines[number - 1].strip())
    fences = sorted({number for number in (first, last) if _FENCE.fullmatch(lines[number - 1])})
    if fences == [first]:  # words may follow the closing fence
        closing = next((n for n in range(last, first, -1) if _FENCE.fullmatch(lines[n - 1])), None)
        if closing:
            cause = "text follows the Markdown fence that closes the list; keep only what is inside the fence"
            raise ListError(name, closing + 1, cause)
    if not fences:
        return lines
    notes.append(f"{name}, line {' and '.join(map(str, fences))}: passed over, since it is a Markdown fence")
    lead_in = first if first in fences else 0
    return ["" if number <= lead_in or number in fences else line for number, line in enumerate(lines, 1)]


def content(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped."""
    return ((number, stripped) for number, line in lines if (stripped := line.strip()))


def decode_text(name: str, data: bytes, notes: list[str]) -> str:
    try:
        return data.decode(_encoding_of(name, data, notes))
    except UnicodeDecodeError as error:
        raise ListError(name, data.count(b"\n", 0, error.start) + 1, _BROKEN_ENCODING) from None


def _encoding_of(name: str, sample: bytes, notes: list[str]) -> str:
    found = chardet.detect(
        sample, max_bytes=len(sample) + 1, include_encodings=_UNICODE + _CODE_PAGES, prefer_superset=True
    )
    encoding = found["encoding"] or "utf-8"
    if not sample.isascii() and not encoding.lower().startswith("utf"):
        notes.append(f"{name} is not UTF-8, and was read as {encoding}")
    return encoding

"""Text files as people save them."""

import re
from collections.abc import Iterator

import chardet

from ..errors import UsageError

MAX_LINE_CHARACTERS = 1_000_000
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


def read_lines(name: str, data: bytes, notes: list[str]) -> list[str]:
    """The file's lines without their ends. Only CR and LF end a line: captions may hold Unicode's other breaks."""
    text = decode_text(name, data, notes).replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    lines = [line.lstrip("\ufeff") for line in text.rstrip("\x1a").split("\n")]
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise ListError(name, number, f"the line is longer than {MAX_LINE_CHARACTERS:,} characters")
        if "\0" in line:
            raise ListError(name, number, "this is not a text file")
    return without_fence(name, lines, notes)


def without_fence(name: str, lines: list[str], notes: list[str]) -> list[str]:
    """Blank the Markdown fence round a list that was copied from a chat or a README. Lines keep their numbers."""
    first = next((number for number, line in content(lines) if not _LEAD_IN.fullmatch(line)), None)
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


def content(lines: list[str]) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    return ((number, stripped) for number, line in enumerate(lines, 1) if (stripped := line.strip()))


def decode_text(name: str, data: bytes, notes: list[str]) -> str:
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_UNICODE + _CODE_PAGES, prefer_superset=True
    )
    encoding = found["encoding"] or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ListError(name, line, "the text's encoding is broken or unknown; save the file as UTF-8") from None
    if not text.isascii() and not encoding.lower().startswith("utf"):
        notes.append(f"{name} is not UTF-8, and was read as {encoding}")
    return text

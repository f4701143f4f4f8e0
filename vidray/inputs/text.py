"""Text files as people save them."""

from collections.abc import Iterator

import chardet

from ..errors import UsageError

MAX_LINE_CHARACTERS = 1_000_000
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
    return lines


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

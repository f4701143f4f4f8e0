"""Text files as people save them."""

import codecs
import re

from ..errors import UsageError

MAX_LINE_CHARACTERS = 1_000_000
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CODE_PAGES = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "gbk", "cp949", "cp950"]
# Western text has accents here and there, and none of the signs that other alphabets' letters turn into.
_NOT_WESTERN = re.compile("[\xc0-\xff]{4}|[^\0-\x7f]{5}|[A-Za-z][\xb3\xb9\xbe\xbf\u0178\u0192][a-z]")


class ListError(UsageError):
    def __init__(self, name: str, line: int, cause: str) -> None:
        super().__init__(f"{name}, line {line}: {cause}")


def read_lines(name: str, data: bytes, notes: list[str]) -> list[str]:
    """The file's lines without their ends. Only CR and LF end a line: captions may hold Unicode's other breaks."""
    text = _decode(name, data, notes).replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    lines = [line.lstrip("\ufeff") for line in text.rstrip("\x1a").split("\n")]
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise ListError(name, number, f"the line is longer than {MAX_LINE_CHARACTERS:,} characters")
        if "\0" in line:
            raise ListError(name, number, "this is not a text file")
    return lines


def _decode(name: str, data: bytes, notes: list[str]) -> str:
    encoding = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), "utf-8")
    head = data[:400]
    if encoding == "utf-8" and head.count(0) > len(head) // 4:
        encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        began_as_utf8 = not data[: data.rfind(b"\n", 0, error.start) + 1].isascii()
    if encoding != "utf-8" or began_as_utf8 or not (guess := _guess_code_page(data)):
        raise ListError(name, line, "the text's encoding is broken, mixed or unknown; save the file as UTF-8")
    notes.append(f"{name} is not UTF-8, and was read as {guess}")
    return data.decode(guess)


def _guess_code_page(data: bytes) -> str | None:
    from charset_normalizer import from_bytes

    western = data.decode("cp1252", "replace")
    if "\ufffd" not in western and not _NOT_WESTERN.search(western):
        return "cp1252"
    best = from_bytes(data, cp_isolation=_CODE_PAGES).best()
    return best.encoding if best else None

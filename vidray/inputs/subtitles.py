"""--subtitles: an entry for each cue of the subtitles beside a video."""

import html
import re
from itertools import pairwise
from math import inf
from typing import NamedTuple

import pyarrow as pa
import pysubs2

from ..errors import UsageError
from ..redaction import without_secrets
from ..words import counted
from .captions import read_sidecars, with_captions
from .entries import Entries, ListContext
from .text import decode_text

MAX_SUBTITLE_BYTES = 16 << 20
_TIMING = re.compile(r"^[ \t]*[-\d:.,]+[ \t]*-->.*", re.MULTILINE)
_WORDS_TIME = re.compile(r"<[\d:.]+>")  # as YouTube puts before each word
_BRIEF_SECONDS = 0.05  # YouTube holds a finished line for 10 ms, in a cue of its own


class Cue(NamedTuple):
    """Some words, and when they are shown."""

    start: float
    end: float
    lines: tuple[str, ...]


def as_cues(entries: Entries, context: ListContext) -> tuple[Entries, list[str]]:
    """The cues' entries, and the addresses of the videos that have none. A range takes the part of a cue within it."""
    language = context.options.subtitles
    if entries.picks or any(bound and bound < 0 for name in ("start", "end") for bound in entries.column(name)):
        raise UsageError("--subtitles cannot be used with picked frames, or with ranges that count from the end")
    endings = (f".{language}.srt", f".{language}.vtt", ".srt", ".vtt")
    guesses: list[str] = []
    found = read_sidecars(
        entries, endings, MAX_SUBTITLE_BYTES, context, lambda name, data: read_cues(name, data, guesses)
    )
    if guesses:
        context.notes.append(min(guesses) + (f" (and {counted(len(guesses) - 1, 'more file')})" if guesses[1:] else ""))

    rows = []
    cues = []
    without = []
    for row, (uri, first, last) in enumerate(
        zip(entries.uris, entries.column("start"), entries.column("end"), strict=True)
    ):
        within = [
            cue._replace(start=max(cue.start, first or 0), end=min(cue.end, last or inf)) for cue in found[uri] or ()
        ]
        own = [cue for cue in within if cue.start < cue.end]
        cues += own
        rows += [row] * len(own)
        without += [] if own else [uri]
    entries = entries.reordered(rows)
    entries.start = [cue.start for cue in cues]
    entries.end = [cue.end for cue in cues]
    entries.repeated_clips = None
    if entries.extra is not None and "caption" in entries.extra.column_names:  # of the whole video
        names = ["video_caption" if name == "caption" else name for name in entries.extra.column_names]
        entries.extra = pa.table(dict(zip(names, entries.extra.columns, strict=True)))
    return with_captions(entries, [without_secrets(" ".join(cue.lines)) for cue in cues]), without


def read_cues(name: str, data: bytes, notes: list[str]) -> list[Cue]:
    """Of a SubRip or WebVTT file, by their starts, and without tags."""
    text = re.sub(r"\r+\n?", "\n", decode_text(name, data, notes)).replace("\ufeff", "").strip("\x1a \n")
    is_vtt = text.startswith("WEBVTT")
    if text and not is_vtt and not _TIMING.search(text):
        raise UsageError(f"{name} has no cue; it is neither SubRip nor WebVTT")
    cues = set()
    # pysubs2 takes all up to the next timing for a cue's text, so it gets one cue at a time.
    for timing, following in pairwise([*_TIMING.finditer(text), None]):
        assert timing
        words = _words_of_cue(text[timing.end() : following and following.start()], is_vtt, is_last=not following)
        events = pysubs2.SSAFile.from_string(f"{timing[0]}\n{words}\n\n0\n", "vtt" if is_vtt else "srt").events
        if not events or events[0].end < events[0].start:
            line = text.count("\n", 0, timing.start()) + 1
            raise UsageError(
                f"{name}, line {line}: the times cannot be read, or end before they start: {timing[0][:80]}"
            )
        lines = (" ".join(html.unescape(line).split()) for line in events[0].plaintext.split("\n"))
        cues.add((events[0].start / 1000, events[0].end / 1000, timing.start(), tuple(filter(None, lines))))
    in_order = dict.fromkeys(Cue(start, end, lines) for start, end, _, lines in sorted(cues) if lines)
    return _without_rolled_lines(list(in_order))


def _words_of_cue(text: str, is_vtt: bool, is_last: bool) -> str:
    """Of what follows a timing. The rest is the next cue's number, or in WebVTT its name, and notes."""
    if is_vtt:
        text = text.partition("\n\n")[0]
    elif not is_last:
        text = re.sub(r"\n[ \t]*\d+\s*$", "", text)
    return _WORDS_TIME.sub("", text).strip()


def _without_rolled_lines(cues: list[Cue]) -> list[Cue]:
    """Automatic captions show each line again, above the next. Elsewhere, a line that repeats was said twice."""
    repeats = [cue for earlier, cue in pairwise(cues) if cue.lines[0] == earlier.lines[-1]]
    rolled = sum(len(cue.lines) > 1 or cue.end - cue.start < _BRIEF_SECONDS for cue in repeats)
    if not rolled or 2 * rolled < len(cues) - 1:
        return cues
    later = (cue._replace(lines=cue.lines[cue.lines[0] == earlier.lines[-1] :]) for earlier, cue in pairwise(cues))
    return [cues[0], *(cue for cue in later if cue.lines)]

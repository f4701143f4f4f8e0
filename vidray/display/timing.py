"""Say where a job's time went, and what would make it faster."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ..ledger.ledger import Marker
from ..stages import CORES, STAGES

_WORDS = {"nvdec": "decoding on NVDEC", "decoding": "decoding on the cores", "finishing": "resizing and colour"}
_ADVICE = {
    "reading": "a nearer or faster store would help",
    "probing": "more cores would help",
    "nvdec": "more GPUs would help",
    "decoding": "more cores would help, or a GPU that decodes these videos",
    "finishing": "a smaller --size or a GPU would help",
    "steps": "more cores would help, or less of --scores, --compress, --audio or --model",
    "writing": "a faster output or --compress would help",
}
_SECONDS_WORTH_A_LINE = 5


def timing_lines(markers: Sequence[Marker], cores: float, verbose: bool) -> Iterator[str]:
    """`markers` are those of this run's work units, and `cores` those of its cluster."""
    if not markers:
        return
    seconds = sum((Counter(marker.seconds) for marker in markers), Counter[str]())
    elapsed = max(marker.finished for marker in markers) - min(marker.started for marker in markers)
    work = sum(seconds[stage] for stage in STAGES)
    if not work or (elapsed < _SECONDS_WORTH_A_LINE and not verbose):
        return
    limit = max(STAGES, key=seconds.__getitem__)
    yield f"  limit     {_WORDS.get(limit, limit)} takes {seconds[limit] / work:.0%} of the work; {_ADVICE[limit]}"
    if verbose:
        busy = min(seconds[CORES] / (elapsed * max(cores, 1)), 1)
        yield f"  time      {elapsed:.1f} s from the first work unit to the last, with the cores {busy:.0%} busy"
        for stage in STAGES:
            yield f"            {_WORDS.get(stage, stage):<22}{seconds[stage]:>9.1f} s {seconds[stage] / work:>5.0%}"

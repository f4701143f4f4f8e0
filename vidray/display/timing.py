"""Say where a job's time went, and what would make it faster."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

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
_FULL_SHARE = 0.7  # of NVDEC's time, from which more cores would add little
_IDLE_SHARE = 0.5


def timing_lines(markers: Sequence[Marker], cores: float, verbose: bool) -> Iterator[str]:
    """`markers` are those of this run's work units, and `cores` those of its cluster."""
    if not markers:
        return
    seconds = sum((Counter(marker.seconds) for marker in markers), Counter[str]())
    elapsed = max(marker.finished for marker in markers) - min(marker.started for marker in markers)
    work = sum(seconds[stage] for stage in STAGES)
    if not work or (elapsed < _SECONDS_WORTH_A_LINE and not verbose):
        return
    cores_busy = min(seconds[CORES] / (elapsed * max(cores, 1)), 1)
    nvdec_busy = _mean_nvdec_busy(markers)
    limit = max(STAGES, key=seconds.__getitem__)
    if limit == "nvdec" and nvdec_busy is not None and nvdec_busy < min(max(cores_busy, _IDLE_SHARE), _FULL_SHARE):
        advice = "more cores would help" if cores_busy >= _IDLE_SHARE else "too few videos or --actors to fill them"
        yield f"  limit     the cores are {cores_busy:.0%} busy, and NVDEC only {nvdec_busy:.0%}; {advice}"
    else:
        share = seconds[limit] / work
        yield f"  limit     {_WORDS.get(limit, limit)} takes {share:.0%} of the work; {_ADVICE[limit]}"
    if verbose:
        busy = f"the cores {cores_busy:.0%} busy" + ("" if nvdec_busy is None else f" and NVDEC {nvdec_busy:.0%}")
        yield f"  time      {elapsed:.1f} s from the first work unit to the last, with {busy}"
        for stage in STAGES:
            yield f"            {_WORDS.get(stage, stage):<22}{seconds[stage]:>9.1f} s {seconds[stage] / work:>5.0%}"


def _mean_nvdec_busy(markers: Sequence[Marker]) -> float | None:
    """Each reading counts for as long as its unit took."""
    read = [marker for marker in markers if marker.nvdec_busy is not None and marker.finished > marker.started]
    if not read:
        return None
    return fmean([marker.nvdec_busy or 0 for marker in read], [marker.finished - marker.started for marker in read])

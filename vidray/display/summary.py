"""The lines of a job's summary and of `vidray info`. `facts` is a manifest, or the like for an unfinished job."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from tqdm import tqdm

from ..format.manifest import format_in
from ..ledger.ledger import Marker
from ..plan.status import IDLE_SHARE, find_limit
from ..settings import OPTIONS
from ..stages import CORES, STAGES
from ..words import byte_size, counted

Facts = Mapping[str, Any]
STRETCH_ADVICE = "stretching changes the aspect of {} by over 20%; --fit crop or --fit pad would keep it"
_CAUSES_SHOWN = 8
_SHAPES_SHOWN = 20
_CORRECTED = {"tone_map": "tone-mapped", "gamut": "recoloured", "deinterlace": "deinterlaced", "alpha": "blended"}
_CHANGES = ("added", "relabelled", "redone", "removed", "skipped", "left")
_WORDS = {
    "nvdec": "decoding on NVDEC",
    "decoding": "decoding on the cores",
    "finishing": "resizing and colour",
    "model": "waiting for the model",
    CORES: "the cores that feed NVDEC",
}
_ADVICE = {
    "reading": "a nearer or faster store would help",
    "probing": "more cores would help",
    "nvdec": "more GPUs would help",
    "decoding": "more cores would help, or a GPU that decodes these videos",
    "finishing": "a smaller --size or a GPU would help",
    "steps": "more cores would help, or less of --scores, --compress or --audio",
    "model": "a quicker model would help, or more of its concurrency",
    "writing": "a faster output or --compress would help",
}
_SECONDS_WORTH_A_LINE = 5


def summary_lines(name: str, facts: Facts) -> Iterator[str]:
    totals = defaultdict(int, facts["totals"])
    clips = counted(totals["clips"], "clip")
    frames = counted(totals["frames"], "frame")
    yield f"{name}: {clips}, {frames}, {byte_size(totals['bytes'])}"
    yield _videos_line(totals)
    yield from _by_count("failed", facts["failures"])
    decoders = [f"{totals[decoder]:,} {decoder}" for decoder in ("nvdec", "mixed", "cpu") if totals[decoder]]
    if decoders:
        yield f"  decoders  {', '.join(decoders)}"
    yield from _by_count("not on NVDEC", facts["fallbacks"])
    if totals["dropped_clips"]:
        yield f"  dropped   {counted(totals['dropped_clips'], 'clip')}, by --keep"
        if sum(facts["dropped"].values()) == totals["dropped_clips"]:  # not so once videos are redone or removed
            yield from _by_count("did not pass", facts["dropped"])
    yield from _padding_lines(facts, totals)
    yield from picture_lines(totals, "video", facts["settings"].get("untagged"))
    if totals["lost_clips"]:
        yield f"  lost      {counted(totals['lost_clips'], 'clip')}; an update that can read the sources rebuilds them"
    if totals["unanswered_clips"]:
        clips = counted(totals["unanswered_clips"], "clip")
        yield f"  left out  {clips} on which the model raised; --retry-failed tries again"
    if totals["shared_captions"]:
        videos = counted(totals["shared_captions"], "video")
        shots = counted(totals["captioned_shots"], "shot")
        yield f"  note      {shots} of {videos} each carry their whole video's caption, which may not describe them"
    if totals["stretched"]:
        yield f"  note      {STRETCH_ADVICE.format(counted(totals['stretched'], 'video'))}"


def status_line(status: Facts) -> str:
    """`status` has the fields of a `Status`."""
    text = f"{status['videos']:,} of {status['all_videos']:,} videos"
    if status["failed"]:
        text += f" ({status['failed']:,} failed)"
    if status["seconds_left"] is not None:
        text += f", {status['frames_per_second']:,.0f} frames/s, {tqdm.format_interval(status['seconds_left'])} left"
    return f"{text}, limited by {_WORDS.get(status['limit'], status['limit'])}" if status["limit"] else text


def info_lines(name: str, facts: Facts) -> Iterator[str]:
    if "running" in facts:
        yield f"Running: {status_line(facts['running'])}"
    if not facts["complete"]:
        yield f"Unfinished: {facts['totals']['videos']:,} of {counted(facts['inputs'], 'video')} stored"
    yield from summary_lines(name, facts)
    yield from shape_lines(facts.get("shapes", {}), facts["totals"].get("enlarged_clips", 0))
    for score, percentiles in facts.get("scores", {}).items():
        yield f"  {score:<10} " + "  ".join(f"{share}: {value:.4g}" for share, value in percentiles.items())
    fields = [f"{field} ({kind['dtype']}, {kind['encoding']})" for field, kind in facts.get("fields", {}).items()]
    if fields:
        yield f"  fields    {', '.join(fields)}"
    in_use = [f"{key}={value}".replace(" ", "") for key, value in facts["settings"].items() if _is_in_use(key, value)]
    yield f"  settings  {' '.join(in_use)}"
    yield f"  classes   {len(facts['classes']):,}"
    revision = f", revision {facts['revision']}" if facts.get("revision") else ""
    written = f"by vidray {facts['vidray_version']} on the {facts['device']}, format {facts['format_version']}"
    yield f"  written   {written}{revision}"


def picture_lines(counts: Mapping[str, int], noun: str, untagged: str | None) -> Iterator[str]:
    """How many videos each correction applied to, and how many leave their colour matrix open."""
    corrected = [f"{counts[name]:,} {words} ({name})" for name, words in _CORRECTED.items() if counts.get(name)]
    if corrected:
        yield f"  corrected {', '.join(corrected)}"
    if counts.get("untagged_hd"):
        if untagged == "bt601":
            read_as = "BT.601, as ffmpeg writes; if cameras made them, use --untagged by-size"
        else:
            read_as = f"BT.709, by --untagged {untagged}"
        yield f"  note      {counted(counts['untagged_hd'], noun)} in HD without a colour matrix, read as {read_as}"


def changes_line(**counts: int) -> str:
    return "  changes   " + ", ".join(f"{counts.get(name, 0):,} {name}" for name in _CHANGES)


def shape_lines(shapes: Mapping[str, int], enlarged: int) -> Iterator[str]:
    lines = [f"{shape}: {counted(count, 'clip')}" for shape, count in list(shapes.items())[:_SHAPES_SHOWN]]
    others = list(shapes.values())[_SHAPES_SHOWN:]
    if others:
        lines.append(f"{counted(len(others), 'other shape')}: {counted(sum(others), 'clip')}")
    for index, line in enumerate(lines):
        heading = "" if index else "shapes"
        yield f"  {heading:<10}{line}"
    if enlarged:
        yield f"  enlarged  {counted(enlarged, 'clip')}, from smaller frames"


def _videos_line(totals: Mapping[str, int]) -> str:
    statuses = ["ok", "partial", "failed", "removed"] if totals["removed"] else ["ok", "partial", "failed"]
    line = "  videos    " + ", ".join(f"{totals[status]:,} {status}" for status in statuses)
    return f"{line}; {totals['without_clips']:,} gave no clip" if totals["without_clips"] else line


def _padding_lines(facts: Facts, totals: Mapping[str, int]) -> Iterator[str]:
    in_clips = totals["padded_frames"]
    in_batches = totals["padding_clips"] * facts["settings"]["sequence_length"]
    padding = in_clips + in_batches
    if totals["clips"] and (padding or format_in(facts).stores_batches):
        share = padding / (padding + totals["frames"])
        where = f"{in_clips:,} in short clips, {in_batches:,} in short batches"
        yield f"  padding   {share:.1%} of the stored frames ({where})"


def _is_in_use(name: str, value: Any) -> bool:
    is_on_by_default = name in OPTIONS and OPTIONS[name].default is True
    return value is not None and (value is not False or is_on_by_default)


def _by_count(what: str, causes: Mapping[str, int]) -> Iterator[str]:
    for cause, count in list(causes.items())[:_CAUSES_SHOWN]:
        yield f"            {count:,} {what}: {cause}"
    others = sum(list(causes.values())[_CAUSES_SHOWN:])
    if others:
        yield f"            {others:,} {what}: other causes, which the videos table gives"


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
    limit = find_limit(seconds, cores_busy, nvdec_busy) or CORES
    if limit == CORES:
        advice = "more cores would help" if cores_busy >= IDLE_SHARE else "too few videos or --actors to fill them"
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

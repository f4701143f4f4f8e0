"""What became of a video: its row in the `videos` table."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ..extract.blame import InternalError
from ..extract.events import ModelError, Settled
from ..extract.selection import video_facts
from ..format.totals import CORRECTIONS, HELPED
from ..plan.geometry import displayed_box
from ..settings.rules import Rule
from ..video import lane
from ..video.facts import ProbedVideo
from ..video.scheduler import Scheduler


@dataclass(frozen=True)
class Outcome:
    """One video's row, and what it adds to its unit's totals."""

    row: dict[str, Any]
    dropped: Counter[str] = field(default_factory=Counter)  # clips, by rule
    stretched: bool = False
    enlarged_clips: int = 0
    bug_report: str | None = None  # of vidray or of the model, with its traceback


def outcome_of(
    settled: Settled, scheduler: Scheduler, failed_rules: list[Rule], model_errors: list[ModelError]
) -> Outcome:
    """The two lists have an item for each of the entry's clips that was left out for that reason."""
    row: dict[str, Any] = {"start": settled.entry.start, "end": settled.entry.end}
    if settled.stamp:
        row.update(file_size=settled.stamp.size, file_version=settled.stamp.version, file_hash=settled.stamp.hash)
        row.update(whole_file_hash=settled.stamp.whole_hash)
    selection = settled.selection
    if not selection:
        row.update(status="failed", error=str(settled.error), num_clips=0, num_dropped_clips=0)
        return Outcome(row, bug_report=settled.error.report if isinstance(settled.error, InternalError) else None)

    video = selection.video
    canvas = selection.canvas
    dropped = Counter(map(str, (*selection.dropped, *failed_rules)))
    kept = len(selection.sample) - len(failed_rules) - len(model_errors)
    why_empty = selection.sample.why_empty
    if not why_empty and not kept and not model_errors:
        why_empty = f"--keep dropped every clip: {', '.join(dropped)}"
    row |= stream_columns(video) | _decoder_columns(settled.decoders, lane.why_not_nvdec(video, scheduler.nvdec))
    row.update(
        status="partial" if settled.damage else "ok",
        error="; ".join(filter(None, (settled.damage, why_empty))) or None,
        num_clips=kept,
        num_dropped_clips=dropped.total(),
        corrections=[name for name in CORRECTIONS if name in settled.corrections],
        shots=selection.shots,
        content_box=displayed_box(video.stream.look.shape, canvas.content) if selection.is_surveyed else None,
    )
    report = None
    if model_errors:
        error = "; ".join(filter(None, (f"the model raised: {model_errors[0].cause}", row["error"])))
        row.update(status="partial" if kept else "failed", error=error, num_unanswered_clips=len(model_errors))
        report = f"a clip of {settled.entry.source} is left out, since the model raised:\n{model_errors[0].traceback}"
    return Outcome(row, dropped, canvas.stretched and kept > 0, kept if canvas.enlarged else 0, report)


def stream_columns(video: ProbedVideo) -> dict[str, Any]:
    """The columns that the probe alone tells."""
    stream = video.stream
    shape = stream.look.shape
    encoding = stream.look.encoding
    return {
        "num_frames": len(video.timeline),
        "first_pts_seconds": video.timeline.first_pts_seconds,
        "codec": stream.codec,
        "pixel_format": stream.pixel_format,
        **video_facts(video),
        "pixel_aspect": float(shape.pixel_aspect),
        "rotation": shape.orientation.degrees,
        "mirrored": shape.orientation.mirrored,
        "interlaced": stream.interlaced,
        "bit_depth": encoding.bits,
        "color_matrix": encoding.matrix,
        "color_range": "full" if encoding.full_range else "limited",
        "color_primaries": stream.tags.primaries,
        "color_transfer": stream.tags.transfer,
        "untagged": stream.tags.is_untagged,
        "has_audio": video.sound is not None,
    }


def _decoder_columns(decoders: set[str], why_not_nvdec: str | None) -> dict[str, str]:
    decoders = decoders or {"cpu" if why_not_nvdec else "nvdec"}
    return {
        "decoder": min(decoders) if len(decoders) == 1 else "mixed",
        "decoder_reason": why_not_nvdec or (HELPED if "cpu" in decoders else "the card decodes this stream"),
    }

"""Choose what a dataset's preview shows."""

import os
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..clip import Clip, strip_of
from ..display.preview import Preview
from ..display.summary import info_lines
from ..errors import UsageError, VidrayError
from ..film_strip import THUMBNAIL_SIDE, Strip
from ..plan.entry import Entry
from ..plan.sampling import spread
from ..settings import ActorOptions, ClipSettings, Geometry
from ..settings.rules import VIDEO_FACTS
from ..storage.location import FrameFolder
from ..storage.versions import Stamp
from ..words import counted
from .view import View

_CLIPS_SHOWN = 8
_SORTED_CLIPS_SHOWN = 24


def preview_of(view: View, sort_by: str | None = None) -> Preview:
    """With `sort_by`, the clips go from the lowest to the highest of that score or number."""
    manifest = view.reader.manifest
    summary = list(info_lines(str(view.reader.location), {**manifest, "complete": True}))
    if len(view) != manifest["totals"]["clips"]:
        summary.append(f"  selected  {counted(len(view), 'clip')}")
    videos = view.reader.videos()
    clips = [view.loader.whole_clip(view.row(index)) for index in _shown(view, videos, sort_by)]
    has_frames = "frames" in view.reader.fields
    strips = [strip_of(clip) if has_frames else _strip_from_source(clip, view, videos) for clip in clips]
    troubled = videos.filter(pc.field("error").is_valid()).sort_by("status")
    return Preview(summary, strips, troubled.select(["video_id", "status", "source", "error"]))


def _strip_from_source(clip: Clip, view: View, videos: pa.Table) -> Strip:
    """For a dataset without frames. If the source is gone or has changed, the title says so."""
    from ..extract.events import Request  # FFmpeg takes a while to load
    from ..extract.one_video import Hardware, VideoFile

    (row,) = videos.slice(clip.video_id, 1).to_pylist()
    stored = view.reader.settings.clips
    real = slice(clip.num_real_frames)
    content = Stamp(row["file_size"], hash=row["file_hash"]).content
    entry = Entry(clip.source, frame_numbers=tuple(clip.frame_numbers[real].tolist()), content=content)
    location = view.reader.location.storage.locate(clip.source)
    if location.is_local and os.path.isdir(location.uri):
        location = replace(location, detail=FrameFolder(Fraction(row["frame_rate"]).limit_denominator(1001)))
    geometry = Geometry(size=None, long_side=THUMBNAIL_SIDE) if stored.geometry.size == "source" else stored.geometry
    settings = ClipSettings(geometry=geometry, corrections=stored.corrections)
    hardware = Hardware("cpu", "numpy", None, ActorOptions())
    title = strip_of(clip).title
    try:
        *_, decoded = VideoFile(location, entry, "auto").events(Request(entry, location), settings, hardware)
    except VidrayError as error:
        return strip_of(clip, f"{title} \N{MIDDLE DOT} its source cannot be shown: {error}")
    assert isinstance(decoded, Clip)
    return strip_of(decoded, title)


def _shown(view: View, videos: pa.Table, sort_by: str | None) -> np.ndarray:
    count = len(view)
    if not count:
        return np.zeros(0, np.int64)
    if not sort_by:
        return spread(count, min(count, _CLIPS_SHOWN))
    order = np.argsort(_numbers(view, videos, sort_by), kind="stable")
    return order[spread(count, min(count, _SORTED_CLIPS_SHOWN))]


def _numbers(view: View, videos: pa.Table, name: str) -> np.ndarray:
    """One number for each clip: a score, a model's number, or a fact of its video."""
    clips = pa.concat_tables(view.tables(["video_id", "scores", "fields"]), promote_options="default").flatten()
    if name in VIDEO_FACTS:
        return np.asarray(videos[name].take(clips["video_id"]).to_numpy())
    known = {
        field.name.partition(".")[2]: field.name
        for field in clips.schema
        if field.name.startswith(("scores.", "fields.")) and pa.types.is_primitive(field.type)
    }
    if name not in known:
        hint = "" if view.reader.settings.clips.contents.scores else "; the scores need a job with --scores"
        raise UsageError(f"--sort-by takes one of {', '.join([*known, *VIDEO_FACTS])}, not {name}{hint}")
    return np.asarray(clips[known[name]].to_numpy())

"""The groups of options, bundled by what they decide: a clip, a dataset, or a whole command."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from ..redaction import public_options
from .declare import Option
from .groups import (
    ActorOptions,
    Contents,
    Corrections,
    Geometry,
    ListOptions,
    ModelOptions,
    Output,
    Pixels,
    Ranges,
    Running,
    Sampling,
)

CLIP_GROUPS = (Sampling, Ranges, Geometry, Pixels, Corrections, Contents)
_STORED_GROUPS = (*CLIP_GROUPS, ModelOptions, Output)
# dataset.json always has these. It has the other options only where they are in use.
_ALWAYS_RECORDED = (
    *("sequence_length", "stride", "fps", "step", "clips_per_video", "seed", "frames_per_video", "pad"),
    *("range_unit", "include_preceding_frame"),
    *("size", "fit", "short_side", "long_side", "max_size", "crop", "roi"),
    *("interpolation", "antialias", "color", "dtype", "normalize", "mean", "std", "layout"),
    *("hdr", "deinterlace", "alpha", "untagged", "gamut"),
    *("batch_size", "pad_last_batch", "shard_size", "format"),
)
_QUALITY_OPTIONS = {"jpeg": "quality", "h264": "crf"}


def options_of(*groups: Any) -> dict[str, Option]:
    return {
        item.name: Option(group.heading, item.metadata["kind"], item.default, item.metadata["help"])
        for group in groups
        for item in fields(group)
        if item.metadata
    }


OPTIONS = options_of(ListOptions, *_STORED_GROUPS, Running, ActorOptions)
CHOOSE_FRAMES = [*options_of(Sampling), "split_shots"]  # these cannot go with frames that are picked one by one


def some_options(*names: str) -> dict[str, Option]:
    return {name: OPTIONS[name] for name in names}


# Of the functions that read one video in the caller's process:
_DECODING = some_options("frame_folders", "device", "nvdec", "scan", "storage_option")
SHOT_OPTIONS = some_options("range_unit", "include_preceding_frame") | _DECODING
ONE_CLIP_OPTIONS = options_of(*CLIP_GROUPS) | _DECODING
VIDEO_OPTIONS = options_of(Geometry, Pixels, Corrections) | _DECODING
VIDEO_OPTIONS |= {"size": OPTIONS["size"].with_default("source"), "device": OPTIONS["device"].with_default("cpu")}


def flag(name: str) -> str:
    """An option's name on the command line. A switch that is on by default has a flag that turns it off."""
    prefix = "--no-" if OPTIONS[name].default is True else "--"
    return prefix + name.replace("_", "-")


@dataclass(frozen=True)
class ClipSettings:
    """All that decides a video's clips."""

    sampling: Sampling = Sampling()
    ranges: Ranges = Ranges()
    geometry: Geometry = Geometry()
    pixels: Pixels = Pixels()
    corrections: Corrections = Corrections()
    contents: Contents = Contents()

    def values(self) -> dict[str, Any]:
        """Each option's value, by its name."""
        return {name: value for group in vars(self).values() for name, value in vars(group).items()}

    def changed(self, **values: Any) -> Self:
        return type(self)(*(_filled(group, self.values() | values) for group in CLIP_GROUPS))


@dataclass(frozen=True)
class StoredSettings:
    """All that decides a dataset's clips and shards. dataset.json records it."""

    clips: ClipSettings = ClipSettings()
    model: ModelOptions = ModelOptions()
    output: Output = Output()

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """From options' values by name. Those that are left out have their defaults."""
        clips = ClipSettings(*(_filled(group, values) for group in CLIP_GROUPS))
        return cls(clips, _filled(ModelOptions, values), _filled(Output, values))

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> Self:
        """From dataset.json. The model is only its name."""
        values = dict(record)
        for name, value in record.items():
            if name in OPTIONS and name != "model" and value is not None:
                values[name] = OPTIONS[name].kind.parse(value)
        return cls.of({"size": None} | values)

    @property
    def has_raw_frames(self) -> bool:
        return self.clips.contents.frames and not self.output.compress

    def values(self) -> dict[str, Any]:
        return self.clips.values() | vars(self.model) | vars(self.output)

    def recorded(self) -> dict[str, Any]:
        """As JSON values, without secrets."""
        values = self.values() | {"model_option": public_options(self.model.model_option) or None}
        defaults = StoredSettings().values()
        always = (*_ALWAYS_RECORDED, _QUALITY_OPTIONS.get(self.output.compress or ""))
        record = {name: value for name, value in values.items() if name in always or value != defaults[name]}
        return dict(json.loads(json.dumps(record, default=str)))


@dataclass(frozen=True)
class Settings:
    """All options of one command. Only the API and the driver hold this."""

    lists: ListOptions = ListOptions()
    stored: StoredSettings = StoredSettings()
    running: Running = Running()
    actors: ActorOptions = ActorOptions()
    given: frozenset[str] = field(default=frozenset(), compare=False)  # the options that the user named

    @classmethod
    def of(cls, values: Mapping[str, Any], given: frozenset[str]) -> Self:
        lists, running, actors = (_filled(group, values) for group in (ListOptions, Running, ActorOptions))
        return cls(lists, StoredSettings.of(values), running, actors, given)

    @property
    def clips(self) -> ClipSettings:
        return self.stored.clips

    def with_stored(self, **values: Any) -> Self:
        return replace(self, stored=StoredSettings.of(self.stored.values() | values))


def _filled(group: Any, values: Mapping[str, Any]) -> Any:
    return group(**{item.name: values[item.name] for item in fields(group) if item.name in values})

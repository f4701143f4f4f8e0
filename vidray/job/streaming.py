"""The driver of `read_clips`, which writes nothing."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ..display.console import Console
from ..display.intake import read_aloud
from ..inputs.table import InputNames, Inputs
from ..plan.resources import plan_readers
from ..settings import ClipSettings, Settings
from ..storage.location import Storage
from . import connection
from .bundling import bounds_of, bundles_of, likely_codec

if TYPE_CHECKING:
    from ..ray_backend import RayDataset


def decode_to_ray(names: InputNames, settings: Settings) -> "RayDataset":
    running = settings.running
    storage = Storage(running.storage_option)
    connection.require_local_device(running)
    inputs = read_aloud(names, settings.lists, settings.clips, storage, Console(running.quiet))
    from .. import ray_backend

    has_one_shape = _has_one_shape(inputs, settings.clips) and not inputs.picks
    reading = ray_backend.Reading(settings.clips, settings.actors, storage, running.max_failures, has_one_shape)
    with connection.connect(running.address, stay=True) as cluster:
        device, _ = connection.cluster_device(cluster, running.device)
        bundles = bundles_of(inputs.units(bounds_of(inputs.table, 1)), settings.actors.scan)
        pool = plan_readers(cluster.nodes(), device == "gpu", len(bundles), running.actors, cluster.addable or ())
        return ray_backend.decoded_clips(bundles, reading, replace(pool, likely_codec=likely_codec(inputs)))


def _has_one_shape(inputs: Inputs, clips: ClipSettings) -> bool:
    has_own_sizes = inputs.table["resize"].null_count < len(inputs.table)
    return bool(clips.geometry.size) and not clips.sampling.max_frames and not has_own_sizes

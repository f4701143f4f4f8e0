"""The driver of `read_clips`, which writes nothing."""

from math import inf
from typing import TYPE_CHECKING

from ..display.console import Console
from ..inputs.table import InputNames, Inputs
from ..intake import list_inputs
from ..plan.resources import plan_readers
from ..settings import ClipSettings, Settings
from ..storage.location import Storage
from . import connection
from .bundling import Units, bounds_of

if TYPE_CHECKING:
    from ..ray_backend.blocks import RayDataset


def decode_to_ray(names: InputNames, settings: Settings) -> "RayDataset":
    running = settings.running
    storage = Storage(running.storage_option)
    connection.require_local_device(running)
    inputs = list_inputs(names, settings.lists, settings.clips, storage, Console(running.quiet))
    from ..ray_backend.decoded_clips import Reading, decoded_clips

    has_one_shape = _has_one_shape(inputs, settings.clips) and not inputs.picks
    reading = Reading(settings.clips, settings.actors, storage, running.max_failures, has_one_shape)
    with connection.connect(running.address, stay=True) as cluster:
        device, _ = connection.cluster_device(cluster, running.device)
        bundles = Units.between(inputs.entries, bounds_of(inputs.entries)).bundles(
            settings.actors.scan, is_in_order=True
        )
        on_gpu = device == "gpu"
        free_bytes = cluster.free_gpu_bytes() if on_gpu else inf
        pool = plan_readers(cluster.nodes(), on_gpu, len(bundles), running.actors, cluster.addable or (), free_bytes)
        return decoded_clips(inputs.entries, bundles, reading, pool)


def _has_one_shape(inputs: Inputs, clips: ClipSettings) -> bool:
    has_own_sizes = inputs.entries.count_filled("resize")
    return isinstance(clips.geometry.size, tuple) and not clips.sampling.max_frames and not has_own_sizes

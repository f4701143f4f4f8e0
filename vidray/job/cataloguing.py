"""The driver of `vidray probe`: on this machine's cores, or for a large collection on a cluster if there is one."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import starmap

import pyarrow as pa
from tqdm import tqdm

from ..catalog.examination import Examination
from ..catalog.saving import require_room_for_catalog, save_parquet
from ..catalog.survey import examine_chunks
from ..catalog.table import catalog_of
from ..display.console import Console
from ..format.files import checksum
from ..format.tables import from_parquet, to_parquet
from ..inputs.classes import declaring
from ..inputs.columns import in_parts
from ..inputs.disk_table import DiskTable, Spill
from ..inputs.table import InputNames
from ..intake import list_inputs
from ..machine import share_of_cores
from ..plan.resources import plan_processes
from ..settings import Settings
from ..storage.location import Location, Storage
from ..storage.parallel import in_parallel
from ..version import __version__
from ..video.cuda.card import is_exclusive
from ..video.cuda.device import choose_device
from ..worker.process_pool import ProcessSetup
from . import connection

_ENTRIES_A_CHUNK = 512  # a stopped probe loses at most so many on each machine
CLUSTER_FROM_ENTRIES = 2000
_CORES_A_TASK = 2
_PARTS_A_ROW_GROUP = 16


def probe_collection(
    names: InputNames, fingerprints: bool, settings: Settings, console: Console, output: str | None = None
) -> DiskTable:
    """With `output`, the catalog is saved there, and a stopped probe goes on."""
    storage = Storage(settings.running.storage_option)
    if output:
        require_room_for_catalog(storage.locate(output))
    inputs = list_inputs(names, settings.lists, settings.clips, storage, console)
    entries = inputs.entries
    clips = settings.clips
    asked = Examination(storage, clips.ranges, clips.corrections, settings.actors.scan, fingerprints)
    # Each chunk goes by its first row.
    firsts = range(0, len(entries), _ENTRIES_A_CHUNK)
    facts = _Facts(storage.locate(output) if output and len(firsts) > 1 else None, entries, asked)
    left = [first for first in firsts if first not in facts]
    count = sum(min(_ENTRIES_A_CHUNK, len(entries) - first) for first in left)

    chunks = (entries.slice(first, first + _ENTRIES_A_CHUNK) for first in left)
    is_large = len(entries) >= CLUSTER_FROM_ENTRIES and connection.joins_cluster(settings.running.address)
    examined = (
        _on_the_cluster(chunks, asked, settings) if is_large else _on_this_machine(chunks, count, asked, settings)
    )
    hidden = True if console.quiet or len(firsts) == 1 else None
    with tqdm(total=len(entries), initial=len(entries) - count, unit="video", disable=hidden, leave=False) as bar:
        for index, table in examined if left else ():
            facts.add(left[index], table)
            bar.update(len(table))

    def catalog_part(first: int, part: pa.Table) -> pa.Table:
        rows = catalog_of(part, facts.between(first, first + len(part)), clips.ranges.range_unit)
        return declaring(rows, inputs.classes) if inputs.has_chosen_classes else rows

    catalog = DiskTable(starmap(catalog_part, entries.placed_parts()))
    if output:
        groups = filter(None, in_parts(iter(catalog.parts), 1 if fingerprints else _PARTS_A_ROW_GROUP))
        save_parquet(catalog.schema, map(pa.concat_tables, groups), storage.locate(output))
        facts.remove_saved()
    return catalog


def _on_this_machine(
    chunks: Iterator[pa.Table], count: int, asked: Examination, settings: Settings
) -> Iterator[tuple[int, pa.Table]]:
    on_gpu = asked.fingerprints and choose_device(settings.running.device)[0] == "gpu" and not is_exclusive(0)
    cores = min(settings.running.actors or share_of_cores(), count)
    with closing(examine_chunks(chunks, asked, _setup_for(asked, cores, on_gpu, settings))) as tables:
        yield from enumerate(tables)


def _on_the_cluster(
    chunks: Iterator[pa.Table], asked: Examination, settings: Settings
) -> Iterator[tuple[int, pa.Table]]:
    """Each task runs a process pool of its own, so a file that crashes its decoder takes no Ray worker with it."""
    with connection.connect(settings.running.address) as cluster:
        on_gpu = asked.fingerprints and connection.cluster_device(cluster, settings.running.device)[0] == "gpu"
        nodes = [node for node in cluster.nodes() if (node.gpus if on_gpu else node.cores)]
        cores = min((int(node.cores / node.gpus) if on_gpu else _CORES_A_TASK for node in nodes), default=_CORES_A_TASK)
        cores = max(min([cores, *(int(node.cores) for node in nodes)]), 1)
        setup = _setup_for(asked, cores, on_gpu, settings)
        # A slice would travel with all of its table's buffers.
        yield from cluster.run_tasks(partial(_examine_one, asked, setup), map(to_parquet, chunks), cores, on_gpu)


def _setup_for(asked: Examination, cores: int, on_gpu: bool, settings: Settings) -> ProcessSetup:
    gpu = 0 if on_gpu else None
    return ProcessSetup(asked.storage, cores, plan_processes(cores, on_gpu), gpu, settings.actors)


def _examine_one(asked: Examination, setup: ProcessSetup, chunk: bytes) -> pa.Table:
    (facts,) = examine_chunks([from_parquet(chunk)], asked, setup)
    return facts


class _Facts:
    """The facts of finished chunks. They are also saved beside the output, under names that say what they are of."""

    def __init__(self, output: Location | None, entries: DiskTable, asked: Examination) -> None:
        self._folder = output and replace(output, uri=output.uri + ".unfinished")
        self._entries = entries
        self._purpose = (__version__, asked.ranges, asked.corrections, asked.scan, asked.fingerprints)
        self._earlier = set(self._folder.children()) if self._folder else set()
        self._new = Spill()
        self._places: dict[int, int] = {}  # of each chunk among the new ones

    def __contains__(self, first: int) -> bool:
        return bool(self._earlier) and self._name_of(first) in self._earlier

    def add(self, first: int, facts: pa.Table) -> None:
        self._places[first] = len(self._new)
        self._new.append(facts)
        if self._folder:
            (self._folder / self._name_of(first)).write(to_parquet(facts), self._folder)

    def between(self, first: int, stop: int) -> pa.Table:
        return pa.concat_tables(in_parallel(self._of_chunk, range(first, stop, _ENTRIES_A_CHUNK)))

    def _of_chunk(self, first: int) -> pa.Table:
        if self._folder and first not in self._places:
            return from_parquet((self._folder / self._name_of(first)).read())
        return self._new[self._places[first]]

    def _name_of(self, first: int) -> str:
        chunk = self._entries.slice(first, first + _ENTRIES_A_CHUNK)
        text = repr((self._purpose, chunk.select(["entry_key", "size"]).to_pydict()))
        return checksum([text.encode()]).partition(":")[2] + ".facts"

    def remove_saved(self) -> None:
        if not self._folder:
            return
        own = [name for name in self._folder.children() if name.endswith((".facts", ".part"))]
        in_parallel(Location.remove, [self._folder / name for name in own])
        if own and self._folder.is_local and not self._folder.children():
            self._folder.fs.rmdir(self._folder.path)

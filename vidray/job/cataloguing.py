"""The driver of `vidray probe`: on this machine's cores, or for a large collection on a cluster if there is one."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

import pyarrow as pa
from tqdm import tqdm

from ..catalog.examination import Examination
from ..catalog.saving import require_room_for_catalog, save_table
from ..catalog.survey import examine_chunks
from ..catalog.table import catalog_of
from ..display.console import Console
from ..display.intake import list_inputs
from ..format.files import checksum
from ..format.tables import from_parquet, to_parquet
from ..inputs.classes import declaring
from ..inputs.table import InputNames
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


def probe_collection(
    names: InputNames, fingerprints: bool, settings: Settings, console: Console, output: str | None = None
) -> pa.Table:
    """With `output`, the catalog is saved there, and a stopped probe goes on."""
    storage = Storage(settings.running.storage_option)
    if output:
        require_room_for_catalog(storage.locate(output))
    inputs = list_inputs(names, settings.lists, settings.clips, storage, console)
    entries = inputs.table
    clips = settings.clips
    asked = Examination(storage, clips.ranges, clips.corrections, settings.actors.scan, fingerprints)
    chunks = [entries[first : first + _ENTRIES_A_CHUNK] for first in range(0, len(entries), _ENTRIES_A_CHUNK)]
    saved = _SavedChunks(storage.locate(output), chunks, asked) if output else None
    facts = saved.load() if saved else {}

    left = [number for number in range(len(chunks)) if number not in facts]
    is_large = len(entries) >= CLUSTER_FROM_ENTRIES and connection.joins_cluster(settings.running.address)
    examine = _on_the_cluster if is_large else _on_this_machine
    hidden = True if console.quiet or len(chunks) == 1 else None
    with tqdm(
        total=len(entries), initial=sum(map(len, facts.values())), unit="video", disable=hidden, leave=False
    ) as bar:
        for index, table in examine([chunks[number] for number in left], asked, settings) if left else ():
            facts[left[index]] = table
            bar.update(len(table))
            if saved and len(chunks) > 1:
                saved.save(left[index], table)

    catalog = catalog_of(
        entries, pa.concat_tables(facts[number] for number in range(len(chunks))), clips.ranges.range_unit
    )
    if inputs.has_chosen_classes:
        catalog = declaring(catalog, inputs.classes)
    if saved:
        saved.finish(catalog)
    return catalog


def _on_this_machine(chunks: list[pa.Table], asked: Examination, settings: Settings) -> Iterator[tuple[int, pa.Table]]:
    on_gpu = asked.fingerprints and choose_device(settings.running.device)[0] == "gpu" and not is_exclusive(0)
    cores = min(settings.running.actors or share_of_cores(), sum(map(len, chunks)))
    with closing(examine_chunks(chunks, asked, _setup_for(asked, cores, on_gpu, settings))) as tables:
        yield from enumerate(tables)


def _on_the_cluster(chunks: list[pa.Table], asked: Examination, settings: Settings) -> Iterator[tuple[int, pa.Table]]:
    """Each task runs a process pool of its own, so a file that crashes its decoder takes no Ray worker with it."""
    with connection.connect(settings.running.address) as cluster:
        on_gpu = asked.fingerprints and connection.cluster_device(cluster, settings.running.device)[0] == "gpu"
        nodes = [node for node in cluster.nodes() if (node.gpus if on_gpu else node.cores)]
        cores = min((int(node.cores / node.gpus) if on_gpu else _CORES_A_TASK for node in nodes), default=_CORES_A_TASK)
        cores = max(min([cores, *(int(node.cores) for node in nodes)]), 1)
        setup = _setup_for(asked, cores, on_gpu, settings)
        # A slice would travel with all of its table's buffers.
        parts = [to_parquet(chunk) for chunk in chunks]
        yield from cluster.run_tasks(partial(_examine_one, asked, setup), parts, cores, on_gpu)


def _setup_for(asked: Examination, cores: int, on_gpu: bool, settings: Settings) -> ProcessSetup:
    gpu = 0 if on_gpu else None
    return ProcessSetup(asked.storage, cores, plan_processes(cores, on_gpu), gpu, settings.actors)


def _examine_one(asked: Examination, setup: ProcessSetup, chunk: bytes) -> pa.Table:
    (facts,) = examine_chunks([from_parquet(chunk)], asked, setup)
    return facts


class _SavedChunks:
    """The facts of finished chunks, in a folder beside the output, under names that say what they are of."""

    def __init__(self, output: Location, chunks: list[pa.Table], asked: Examination) -> None:
        self._output = output
        self._folder = replace(output, uri=output.uri + ".unfinished")
        purpose = (__version__, asked.ranges, asked.corrections, asked.scan, asked.fingerprints)
        texts = (repr((purpose, chunk.select(["entry_key", "size"]).to_pydict())) for chunk in chunks)
        self._names = [checksum([text.encode()]).partition(":")[2] + ".facts" for text in texts]

    def load(self) -> dict[int, pa.Table]:
        present = set(self._folder.children())
        numbers = [number for number, name in enumerate(self._names) if name in present]
        tables = in_parallel(lambda number: from_parquet((self._folder / self._names[number]).read()), numbers)
        return dict(zip(numbers, tables, strict=True))

    def save(self, number: int, facts: pa.Table) -> None:
        (self._folder / self._names[number]).write(to_parquet(facts), self._folder)

    def finish(self, catalog: pa.Table) -> None:
        save_table(catalog, self._output)
        own = [name for name in self._folder.children() if name.endswith((".facts", ".part"))]
        in_parallel(Location.remove, [self._folder / name for name in own])
        if own and self._folder.is_local and not self._folder.children():
            self._folder.fs.rmdir(self._folder.path)

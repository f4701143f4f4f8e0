"""Find the files that a name, a folder or a pattern stands for."""

import glob
import heapq
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice, product

import pyarrow as pa

from ..errors import UsageError
from ..storage.location import Location
from ..storage.uris import below, is_web, own_part
from .columns import VIDEO_EXTENSIONS, in_parts
from .disk_table import Spill

File = tuple[str, int]  # a URI and its size, or 0 if that is unknown
_SORTED_AT_ONCE = 500_000
_MERGED_AT_ONCE = 2000  # of each run
_RANGE = re.compile(r"\{(\d{1,9})\.\.(\d{1,9})\}")
_RANGE_NAMES_MOST = 1_000_000


def is_pattern(location: Location) -> bool:
    return glob.has_magic(location.path) and not is_web(location.path)


def in_ranges(location: Location) -> list[Location]:
    """The places that `{000..099}` stands for, as a shell and WebDataset read it."""
    texts = _RANGE.split(location.uri)
    if len(texts) == 1 or (location.is_local and os.path.exists(location.uri)):
        return [location]
    spans = list(zip(texts[1::3], texts[2::3], strict=True))
    count = 1
    for first, last in spans:
        count *= max(int(last) - int(first) + 1, 0)
    if not 0 < count <= _RANGE_NAMES_MOST:
        raise UsageError(f"the ranges in {location} must stand for 1 to {_RANGE_NAMES_MOST:,} names")
    numbers = [[str(number).zfill(len(first)) for number in range(int(first), int(last) + 1)] for first, last in spans]
    uris = ("".join(map(str.__add__, texts[::3], [*chosen, ""])) for chosen in product(*numbers))
    return [Location(location.storage, uri) for uri in uris]


def named_file(location: Location) -> File | None:
    """The file, if the name is one's. A name with brackets is a file's own before it is a pattern."""
    if location.is_local:
        is_file = os.path.exists(location.uri) and not os.path.isdir(location.uri)
        return (location.uri, _size(location.uri)) if is_file else None
    info = location.info()
    return (location.uri, info["size"]) if info and info["type"] != "directory" else None


def files_in(folder: Location) -> Iterator[File]:
    """All files below a folder, in no order; none if there is no such folder."""
    files: Iterable[File] = ()
    if folder.is_local and os.path.isdir(folder.uri):
        files = _walk(folder.uri, above=set())
    elif not folder.is_local and folder.info():
        files = ((below(folder.uri, path), size) for path, size in folder.walk())
    return (file for file in files if not is_attributes(file[0]))


def matches_of(pattern: Location) -> Iterable[tuple[str, int | None]]:
    """The files that a pattern matches, and with no size the folders."""
    if not pattern.is_local:
        return pattern.matches().items()
    return ((path, None if os.path.isdir(path) else _size(path)) for path in glob.iglob(pattern.uri, recursive=True))


def in_order(files: Iterable[File]) -> Iterator[File]:
    """By URI, and each once."""
    files = iter(files)
    firsts = list(islice(files, _MERGED_AT_ONCE))
    ordered = sorted(firsts) if len(firsts) < _MERGED_AT_ONCE else _sorted_on_disk(chain(firsts, files))
    return (max(same) for _, same in groupby(ordered, key=lambda file: file[0]))


def _sorted_on_disk(files: Iterator[File]) -> Iterator[File]:
    """In runs, which are then merged."""
    spill = Spill()
    runs = []
    for some in in_parts(files, _SORTED_AT_ONCE):
        some.sort()
        first = len(spill)
        for piece in in_parts(iter(some), _MERGED_AT_ONCE):
            uris = pa.array([uri.encode(errors="surrogatepass") for uri, _ in piece], pa.binary())
            spill.append(pa.table({"uri": uris, "size": pa.array([size for _, size in piece], pa.int64())}))
        runs.append(range(first, len(spill)))

    def files_of(run: range) -> Iterator[File]:
        for piece in run:
            uris, sizes = spill[piece].to_pydict().values()
            yield from zip((uri.decode(errors="surrogatepass") for uri in uris), sizes, strict=True)

    return heapq.merge(*map(files_of, runs))


def is_video(uri: str) -> bool:
    return own_part(uri).lower().endswith(VIDEO_EXTENSIONS) and not is_attributes(uri)


def is_attributes(uri: str) -> bool:
    """macOS leaves a ._ file beside each file on a foreign disk."""
    return os.path.basename(own_part(uri)).startswith("._")


def _walk(folder: str, above: set[str]) -> Iterator[File]:
    """Unlike fsspec's listing, this follows links, of which datasets are often made. `above` ends a circle."""
    target = os.path.realpath(folder)
    if target in above:
        return
    subfolders = []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if _is_folder(entry):
                    subfolders.append(entry.path)
                else:
                    yield entry.path, _size(entry.path) if is_video(entry.name) else 0  # millions of images take long
    except OSError as error:
        raise UsageError(f"cannot list {folder}: {error.strerror}") from None
    for subfolder in subfolders:
        yield from _walk(subfolder, above | {target})


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:  # a dead link, which the job will record
        return 0

"""Turn what the user names (files, folders, globs, archives and lists) into entries, without opening a video."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from ..errors import UsageError
from ..storage.archives import JOIN_PARTS
from ..storage.frame_folders import UNREAD_IMAGE_EXTENSIONS, is_image
from ..storage.location import FrameFolder, Location
from ..storage.uris import archive_kind, folder_of, is_web, own_part, public_uri, split_member, split_row
from ..words import counted
from .archived import entries_in_archives
from .columns import ROWS_AT_ONCE, in_parts
from .entries import Entries, ListContext
from .found import File, files_in, in_order, is_pattern, is_video, matches_of, named_file
from .lists import list_extension, read_list

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_UNREAD_ARCHIVES = (".7z", ".rar", ".tar.bz2", ".tar.xz", ".tar.zst")
# As `split` and 7-Zip name them: videos.tar.gz.aa, videos.tar.part_00, videos.zip.001
_ARCHIVE_PART = re.compile(r"\.(tar|tar\.gz|tgz|zip)[._-]?(part[._-]?\w+|a[a-z]{1,2}|\d+)$", re.IGNORECASE)
_SIDECARS = (".txt", ".srt", ".vtt")
_SIDECARS_KEPT_MOST = 1_000_000  # of more, each is asked for when it is wanted
_FRAME_FOLDER = -1  # in the place of a file's size
_IMAGE_ADVICE = "--images takes each as a video of one frame, and --frame-folders FPS each folder of them as a video"


class _PassedOver:
    """The files that a search did not take, as far as a message or a later look needs them."""

    def __init__(self) -> None:
        self.count = 0
        self.own = 0  # of the job's output
        self.images = 0
        self.unread_images = Counter[str]()  # by extension
        self.archives: list[str] = []
        self.unread_archives: list[str] = []
        self.parquet_files: list[str] = []
        self.metadata: list[str] = []
        self.sidecars: set[str] = set()

    def add(self, uri: str) -> None:
        name = own_part(uri).rpartition("/")[2].lower()
        extension = os.path.splitext(name)[1]
        self.count += 1
        if is_image(name):
            self.images += 1
        elif extension in UNREAD_IMAGE_EXTENSIONS:
            self.unread_images[extension] += 1
        elif extension in _SIDECARS and len(self.sidecars) < _SIDECARS_KEPT_MOST:
            self.sidecars.add(uri)
        elif archive_kind(uri):
            self.archives.append(uri)
        elif _is_unread_archive(uri):
            self.unread_archives.append(uri)
        elif extension == ".parquet":
            self.parquet_files.append(uri)
        if name in _METADATA:
            self.metadata.append(uri)

    def take_holders(self) -> list[str]:
        """Where there is no video, archives or else Parquet files may hold or name some."""
        holders = self.archives or self.parquet_files
        self.archives = []
        return holders

    def refusal(self, place: Location) -> UsageError:
        """For a place where nothing was found."""
        if self.own:
            return UsageError(f"no videos in {place}, but for the output's own files; name another --output")
        if self.unread_archives:
            return _archive_refusal(min(self.unread_archives))
        if self.images:
            return UsageError(f"no videos in {place}: it holds images; {_IMAGE_ADVICE}")
        if self.unread_images:
            return UsageError(f"no videos in {place}: it holds {self._words_on_unread_images()}")
        return UsageError(f"no videos in {place}" if self.count or place.info() else f"nothing matches {place}")

    def notes(self, folder: Location) -> Iterator[str]:
        if self.metadata:
            advice = "give it as the list, in place of the folder, to keep its columns"
            yield f"{Location(folder.storage, min(self.metadata))} is not used; {advice}"
        if self.archives:
            advice = "name them, or a glob of them, to read the videos inside"
            yield f"{folder}: passed over {counted(len(self.archives), 'archive')}; {advice}"
        parts = sum(bool(_ARCHIVE_PART.search(own_part(uri))) for uri in self.unread_archives)
        if parts:
            yield f"{folder}: passed over {counted(parts, 'part')} of archives; {JOIN_PARTS}"
        if self.unread_images:
            yield f"{folder}: passed over {self._words_on_unread_images()}"
        if self.images:
            yield f"{folder}: passed over {counted(self.images, 'image')}; {_IMAGE_ADVICE}"

    def _words_on_unread_images(self) -> str:
        images = counted(self.unread_images.total(), "image")
        return f"{images} in {', '.join(sorted(self.unread_images))}; only JPEG, PNG and WebP are sought"


def expand(places: list[Location], context: ListContext, check_remote: bool) -> Iterator[Entries]:
    """`places` are what one name stands for. Without `check_remote`, a remote name that ends like a video is one."""
    storage = context.storage
    lists: set[str] = set()
    archives: set[str] = set()
    folders: dict[Location, _PassedOver] = {}

    def plain_files() -> Iterator[File]:
        for uri, size in (file for place in places for file in _find(place, context, check_remote, folders)):
            if is_video(uri):
                yield uri, size
            elif list_extension(Location(storage, uri)):
                lists.add(uri)
            elif archive_kind(uri) and not split_member(uri):
                archives.add(uri)
            elif _is_unread_archive(uri):
                raise _archive_refusal(uri)
            else:
                yield uri, size

    files = in_order(plain_files())
    for uri in sorted(lists):
        yield from read_list(Location(storage, uri), context)
    if archives:
        yield entries_in_archives([Location(storage, uri) for uri in sorted(archives)], context)

    beside = None
    if len(places) == 1 and folders and len(folders[places[0]].sidecars) < _SIDECARS_KEPT_MOST:
        beside = folders[places[0]].sidecars
    rate = context.options.frame_folders
    for number, some in enumerate(filter(None, in_parts(files, ROWS_AT_ONCE))):
        if not number:
            context.notes.extend(note for folder, others in folders.items() for note in others.notes(folder))
        details: Any = [FrameFolder(rate) if size == _FRAME_FOLDER else None for _, size in some] if rate else None
        yield Entries([uri for uri, _ in some], [max(size, 0) for _, size in some], details=details, beside=beside)


def _find(
    place: Location, context: ListContext, check_remote: bool, folders: dict[Location, _PassedOver]
) -> Iterator[File]:
    """The files that are meant. If the place is a folder, it is put in `folders` with its other files."""
    is_trusted = is_video(str(place)) and not (place.is_local or check_remote or is_pattern(place))
    is_member = split_member(place.uri) and is_video(place.uri) and not is_pattern(place)
    is_known = is_web(place.path) or split_row(place.uri) or is_member or is_trusted
    file = (place.uri, 0) if is_known else named_file(place)
    if file:
        yield file
        return

    others = _PassedOver()
    files = files_in(place)
    first = next(files, None)
    meant: Iterable[File] = ()
    if first:
        folders[place] = others
        meant = _videos_among(chain([first], files), context, others)
    elif is_pattern(place):
        meant = _matching(place, context, others)
    count = 0
    for count, file in enumerate(meant, 1):  # noqa: B007
        yield file
    if not count:
        holders = others.take_holders()
        if not holders:
            raise others.refusal(place)
        yield from ((uri, 0) for uri in holders)


def _matching(pattern: Location, context: ListContext, others: _PassedOver) -> Iterator[File]:
    """`*` means the videos; `*.ext` means whatever has that extension."""
    extension = os.path.splitext(pattern.path)[1]
    names_frames = context.options.frame_folders and is_image(pattern.path)
    takes_all = extension and "*" not in extension and not names_frames
    for uri, size in matches_of(pattern):
        if size is None and not pattern.path.endswith("**"):
            yield from _videos_among(files_in(Location(pattern.storage, uri)), context, others)
        elif size is not None and takes_all and not context.search.is_output(uri):
            yield uri, size
        elif size is not None:
            yield from _videos_among([(uri, size)], context, others)


def _videos_among(files: Iterable[File], context: ListContext, others: _PassedOver) -> Iterator[File]:
    options = context.options
    last_folder = None
    for uri, size in files:
        if is_video(uri) or (options.images and is_image(own_part(uri))):
            yield uri, size
        elif options.frame_folders and is_image(own_part(uri)):
            if folder_of(uri) != last_folder:
                last_folder = folder_of(uri)
                yield last_folder, _FRAME_FOLDER
        elif context.search.is_output(uri):
            others.own += 1
        else:
            others.add(uri)


def _is_unread_archive(uri: str) -> bool:
    return own_part(uri).lower().endswith(_UNREAD_ARCHIVES) or bool(_ARCHIVE_PART.search(own_part(uri)))


def _archive_refusal(uri: str) -> UsageError:
    if own_part(uri).lower().endswith(_UNREAD_ARCHIVES):
        return UsageError(f"{public_uri(uri)} must be unpacked first; of archives, tar, tar.gz and zip are read")
    return UsageError(f"{public_uri(uri)} is a part of an archive; {JOIN_PARTS}")

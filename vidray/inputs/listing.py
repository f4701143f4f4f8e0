"""Turn what the user names (files, folders, globs, archives and lists) into entries, without opening a video."""

import os
import re
from collections.abc import Iterable, Iterator

from ..errors import UsageError
from ..storage.archives import JOIN_PARTS
from ..storage.frame_folders import UNREAD_IMAGE_EXTENSIONS, is_image
from ..storage.location import FrameFolder, Location
from ..storage.uris import archive_kind, folder_of, is_web, own_part, public_uri, split_member, split_row
from ..words import counted
from .archived import entries_in_archives
from .entries import Entries, ListContext
from .found import Files, files_in, files_matching, is_pattern, is_video, named_file
from .lists import list_extension, read_list

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_UNREAD_ARCHIVES = (".7z", ".rar", ".tar.bz2", ".tar.xz", ".tar.zst")
# As `split` and 7-Zip name them: videos.tar.gz.aa, videos.tar.part_00, videos.zip.001
_ARCHIVE_PART = re.compile(r"\.(tar|tar\.gz|tgz|zip)[._-]?(part[._-]?\w+|a[a-z]{1,2}|\d+)$", re.IGNORECASE)
_FRAME_FOLDER = -1  # in the place of a file's size
_IMAGE_ADVICE = "--images takes each as a video of one frame, and --frame-folders FPS each folder of them as a video"


def expand(places: list[Location], context: ListContext, check_remote: bool) -> Iterator[Entries]:
    """`places` are what one name stands for. Without `check_remote`, a remote name that ends like a video is one."""
    meant: Files = {}
    others: Files = {}
    for place in places:
        own, beside = _find(place, context, check_remote)
        meant |= own
        others |= beside
    storage = context.storage

    for uri in sorted(uri for uri in meant if list_extension(Location(storage, uri))):
        try:
            yield read_list(Location(storage, uri), context)
        except FileNotFoundError:
            raise UsageError(f"nothing matches {Location(storage, uri)}") from None
        del meant[uri]
    archives = sorted(uri for uri in meant if archive_kind(uri) and not split_member(uri))
    if archives:
        yield entries_in_archives([Location(storage, uri) for uri in archives], context)
    uris = sorted(meant.keys() - set(archives))
    _refuse_unread_archives(uris)
    if uris:
        _note_unused(places[0], others, context)
        rate = context.options.frame_folders
        details = [FrameFolder(rate) if meant[uri] < 0 else None for uri in uris] if rate else None
        sizes = [max(meant[uri], 0) for uri in uris]
        is_folder = len(places) == 1 and uris[0].startswith(own_part(places[0].uri) + "/")
        yield Entries(uris, sizes, details=details, beside=set(others) if is_folder else None)  # type: ignore[arg-type]


def _find(place: Location, context: ListContext, check_remote: bool) -> tuple[Files, Files]:
    """The files that are meant, and the others in the folder that was named."""
    is_trusted = is_video(str(place)) and not (place.is_local or check_remote or is_pattern(place))
    is_member = split_member(place.uri) and is_video(place.uri) and not is_pattern(place)
    if is_web(place.path) or split_row(place.uri) or is_member or is_trusted:
        return {place.uri: 0}, {}
    file = named_file(place)
    if file:
        return file, {}

    files = files_in(place)
    by_extension: Files = {}
    is_folder = bool(files)
    if not is_folder and is_pattern(place):
        matched, files = files_matching(place)
        # `*` means the videos; `*.ext` means whatever has that extension.
        extension = os.path.splitext(place.path)[1]
        if extension and "*" not in extension and not (context.options.frame_folders and is_image(place.path)):
            by_extension = matched
        else:
            files |= matched
    output_files = list(filter(context.search.is_output, [*files, *by_extension]))
    for uri in output_files:
        files.pop(uri, None)
        by_extension.pop(uri, None)
    meant = by_extension | _videos_among(files, context) or _holders_among(files)
    if meant:
        return meant, {uri: size for uri, size in files.items() if uri not in meant} if is_folder else {}
    if output_files:
        raise UsageError(f"no videos in {place}, but for the output's own files; name another --output")
    _refuse_unread_archives(files)
    if any(is_image(own_part(uri)) for uri in files):
        raise UsageError(f"no videos in {place}: it holds images; {_IMAGE_ADVICE}")
    if unread := _unread_images(files):
        raise UsageError(f"no videos in {place}: it holds {unread}")
    raise UsageError(f"no videos in {place}" if files or place.info() else f"nothing matches {place}")


def _refuse_unread_archives(uris: Iterable[str]) -> None:
    for uri in uris:
        if own_part(uri).lower().endswith(_UNREAD_ARCHIVES):
            raise UsageError(f"{public_uri(uri)} must be unpacked first; of archives, tar, tar.gz and zip are read")
        if _ARCHIVE_PART.search(own_part(uri)):
            raise UsageError(f"{public_uri(uri)} is a part of an archive; {JOIN_PARTS}")


def _unread_images(files: Files) -> str | None:
    extensions = [os.path.splitext(own_part(uri))[1].lower() for uri in files]
    unread = [extension for extension in extensions if extension in UNREAD_IMAGE_EXTENSIONS]
    kinds = ", ".join(sorted(set(unread)))
    return f"{counted(len(unread), 'image')} in {kinds}; only JPEG, PNG and WebP are sought" if unread else None


def _videos_among(files: Files, context: ListContext) -> Files:
    videos = {uri: size for uri, size in files.items() if is_video(uri)}
    images = {uri: size for uri, size in files.items() if is_image(own_part(uri))}
    if context.options.frame_folders:
        return videos | dict.fromkeys(map(folder_of, images), _FRAME_FOLDER)
    return videos | images if context.options.images else videos


def _holders_among(files: Files) -> Files:
    """Where there is no video, archives or else Parquet files may hold or name some."""
    archives = {uri: size for uri, size in files.items() if archive_kind(uri)}
    return archives or {uri: 0 for uri in files if own_part(uri).lower().endswith(".parquet")}


def _note_unused(folder: Location, others: Files, context: ListContext) -> None:
    tables = sorted(uri for uri in others if own_part(uri).rpartition("/")[2].lower() in _METADATA)
    if tables:
        advice = "give it as the list, in place of the folder, to keep its columns"
        context.notes.append(f"{Location(context.storage, tables[0])} is not used; {advice}")
    archives = sum(bool(archive_kind(uri)) for uri in others)
    if archives:
        advice = "name them, or a glob of them, to read the videos inside"
        context.notes.append(f"{folder}: passed over {counted(archives, 'archive')}; {advice}")
    parts = sum(bool(_ARCHIVE_PART.search(own_part(uri))) for uri in others)
    if parts:
        context.notes.append(f"{folder}: passed over {counted(parts, 'part')} of archives; {JOIN_PARTS}")
    if unread := _unread_images(others):
        context.notes.append(f"{folder}: passed over {unread}")
    images = sum(is_image(own_part(uri)) for uri in others)
    if images and not context.options.frame_folders:
        context.notes.append(f"{folder}: passed over {counted(images, 'image')}; {_IMAGE_ADVICE}")

"""The videos inside archives: all of them, or those that a list names."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress, pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import JobError, UsageError, VideoError
from ..redaction import without_secrets
from ..storage.archives import JOIN_PARTS, REPEATED, SIDECAR_BYTES_MOST, Listing, list_archive, plain_name
from ..storage.filesystems import NoFilesystem
from ..storage.frame_folders import is_image
from ..storage.location import NOT_THERE, Location, Member
from ..storage.parallel import in_parallel
from ..storage.uris import archive_kind, is_compressed_tar, is_web, member_uri, split_member
from ..words import counted
from .entries import Entries, ListContext
from .found import files_in, in_ranges, is_pattern, is_video, matches_of
from .text import decode_text

_SIDECARS = (".txt", ".cls", ".json")
_IMAGE_ADVICE = "--images takes each of its images as a video of one frame, and for --frame-folders it must be unpacked"


class _Archived(NamedTuple):
    archive: Location
    listing: Listing
    name: str

    @property
    def uri(self) -> str:
        return member_uri(self.archive.uri, self.name)

    @property
    def member(self) -> Member:
        self._require_single(self.name)
        return self.listing.members[self.name]

    @property
    def stems(self) -> tuple[str, str]:
        """How its sidecars' names may begin. WebDataset's key ends at a name's first dot, and others' at its last."""
        folder, slash, name = self.name.rpartition("/")
        return folder + slash + os.path.splitext(name)[0], folder + slash + name.partition(".")[0]

    def sidecar(self, extension: str, notes: list[str]) -> str | None:
        found = self.sidecar_file((extension,), notes)
        return found and decode_text(*found, notes).lstrip("\ufeff").replace("\r\n", "\n").strip()

    def sidecar_file(self, endings: tuple[str, ...], notes: list[str]) -> tuple[str, bytes] | None:
        """The name and the bytes of the first that there is."""
        for sidecar in (stem + ending for ending in endings for stem in self.stems):
            if sidecar in self.listing.sidecars:
                self._require_single(sidecar)
                return f"{sidecar} in {self.archive}", self.listing.sidecars[sidecar]
            member = self.listing.members.get(sidecar)
            if member and member.size > SIDECAR_BYTES_MOST:
                notes.append(f"{self.archive}: {sidecar} is not used, since it is over {SIDECAR_BYTES_MOST >> 20} MiB")
        return None

    def _require_single(self, name: str) -> None:
        if name in self.listing.repeated:
            raise UsageError(f"{self.archive}: {name} {REPEATED}")

    def caption(self, notes: list[str]) -> str | None:
        return without_secrets(self.sidecar(".txt", notes))  # type: ignore[no-any-return]


def entries_in_archives(archives: list[Location], context: ListContext) -> Entries:
    """By archive. Within one they are in name order, or in stored order where it can be read only front to back."""
    videos = []
    further_texts: list[dict[str, Any]] = []
    holds_images = False
    for archive, listing in _listings(archives, context, in_tars=_SIDECARS):
        holds_images = holds_images or any(map(is_image, listing.members))
        names = [name for name in listing.members if is_video(name) or (context.options.images and is_image(name))]
        in_order = sorted(names, key=listing.members.__getitem__) if is_compressed_tar(archive.uri) else sorted(names)
        own = [_Archived(archive, listing, name) for name in in_order]
        videos += own
        further_texts += _further_texts(own, listing, context.notes)
    if not videos:
        where = archives[0] if len(archives) == 1 else f"{archives[0]} or the other archives"
        hints = [_IMAGE_ADVICE] if holds_images else context.notes[-1:]
        raise UsageError("; ".join([f"no videos in {where}", *hints]))

    entries = Entries([video.uri for video in videos], [video.member.size for video in videos])
    entries.details = [video.member for video in videos]
    entries.in_damaged_archive = [bool(video.listing.damage) for video in videos]
    entries.label = [without_secrets(video.sidecar(".cls", context.notes)) or None for video in videos]
    captions = [video.caption(context.notes) for video in videos]
    rows = [texts | _json_beside(video, context.notes) for video, texts in zip(videos, further_texts, strict=True)]
    if context.options.captions:
        entries.captions = captions
        rows = [{name: cell for name, cell in row.items() if name != "caption"} for row in rows]
    else:
        rows = [row if text is None else row | {"caption": text} for row, text in zip(rows, captions, strict=True)]
    entries.extra = _table_of(rows)
    return entries


def archives_at(root: str, context: ListContext) -> list[Location]:
    """The archives that --root names: one, a glob or range of them, or a folder that holds them and no video."""
    places = in_ranges(context.storage.locate(root))
    if archive_kind(places[0].uri) and not is_pattern(places[0]):
        return places
    if is_pattern(places[0]):
        uris = [uri for uri, size in matches_of(places[0]) if size is not None]
    else:
        uris = _top_files(places[0])
    archives = [] if any(map(is_video, uris)) else sorted(filter(archive_kind, uris))
    return [Location(context.storage, uri) for uri in archives if not context.search.is_output(uri)]


def find_in_archives(entries: Entries, archives: list[Location], context: ListContext) -> Entries:
    """The entries' URIs are paths within the archives: a member's whole path, or the end of exactly one."""
    whole = defaultdict[str, list[_Archived]](list)
    by_file_name = defaultdict[str, list[_Archived]](list)
    takes_captions = context.options.captions
    for archive, listing in _listings(archives, context):
        for name in listing.members:
            whole[name].append(_Archived(archive, listing, name))
            by_file_name[name.rpartition("/")[2]].append(whole[name][-1])
    by_ending = defaultdict[str, list[_Archived]](list)
    for file_name in {path.rpartition("/")[2] for path in entries.uris if plain_name(path) not in whole}:
        for one in by_file_name.get(file_name, ()):
            parts = one.name.split("/")
            for first in range(1, len(parts)):
                by_ending["/".join(parts[first:])].append(one)

    def find(path: str) -> _Archived | None:
        matches = whole.get(path) or by_ending.get(path, [])
        if len(matches) > 1:
            first, second = (Location(context.storage, one.uri) for one in matches[:2])
            raise UsageError(f"{path} is ambiguous: it could be {first} or {second}")
        return matches[0] if matches else None

    paths = list(map(plain_name, entries.uris))
    found = list(map(find, paths))
    # One that is in no archive becomes a failed row, as a missing file does.
    entries.uris = [
        one.uri if one else member_uri(archives[0].uri, path) for one, path in zip(found, paths, strict=True)
    ]
    entries.sizes = [one.member.size if one else 0 for one in found]
    entries.details = [one.member if one else NOT_THERE for one in found]
    if takes_captions:
        entries.captions = [one.caption(context.notes) if one else None for one in found]
        entries.in_damaged_archive = [bool(one and one.listing.damage) for one in found]
    return entries.reordered(_stream_order(found))


def sidecars_of_members(
    uris: list[str], endings: tuple[str, ...], context: ListContext
) -> dict[str, tuple[str, bytes] | None]:
    """For those of these addresses that name a member of an archive, as a catalog's do."""
    members = {uri: archive_and_name for uri in uris if (archive_and_name := split_member(uri))}
    archives = [Location(context.storage, uri) for uri in sorted({archive for archive, _ in members.values()})]
    present = list(compress(archives, in_parallel(Location.info, archives)))
    listed = {archive.uri: (archive, listing) for archive, listing in _listings(present, context, in_all=endings)}
    return {
        uri: _Archived(*listed[archive], plain_name(name)).sidecar_file(endings, context.notes)
        if archive in listed
        else None
        for uri, (archive, name) in members.items()
    }


def _stream_order(found: list[_Archived | None]) -> list[int]:
    """Members of compressed tars come first, by archive and in stored order. The others keep the list's order."""

    def place(row: int) -> tuple[bool, str, int]:
        one = found[row]
        return (
            (False, one.archive.uri, one.member.offset) if one and is_compressed_tar(one.archive.uri) else (True, "", 0)
        )

    return sorted(range(len(found)), key=place)


def _listings(
    archives: list[Location], context: ListContext, in_tars: tuple[str, ...] = (), in_all: tuple[str, ...] = ()
) -> Iterator[tuple[Location, Listing]]:
    """Their sidecars are the files with these endings, and the captions if those are asked for."""
    in_all += (".txt",) if context.options.captions else ()

    def list_one(archive: Location) -> Listing:
        extensions = in_all + in_tars if archive_kind(archive.uri) == "tar" else in_all
        try:
            return list_archive(archive, lambda name: name.endswith(extensions))
        except VideoError as error:
            raise UsageError(f"cannot read {archive}: {error}") from None

    listed = list(zip(archives, context.search.list_archives(list_one, archives), strict=True))
    for (archive, listing), (following, next_listing) in pairwise(listed):
        if listing.damage and next_listing.damage and not next_listing.members:
            raise UsageError(
                f"{archive} is cut short, and {following} does not begin as an archive does. If they are parts of one, "
                f"{JOIN_PARTS}; else leave {following} out"
            )
    for archive, listing in listed:
        context.notes.extend(_what_is_not_read(archive, listing))
        for name in [name for name in listing.members if "::" in name]:
            context.notes.append(f"{archive}: passed over {name}, since an address cannot hold a name with ::")
            del listing.members[name]
        yield archive, listing


def _what_is_not_read(archive: Location, listing: Listing) -> Iterator[str]:
    if listing.damage:
        last = next(reversed(listing.members), None)
        lost = f"what follows {last} is lost" if last else "nothing in it can be read"
        yield f"{archive} is damaged ({listing.damage}), and {lost}"
    links = list(filter(is_video, listing.passed_over))
    if links:
        cause = "that the archive holds only as a link or a sparse file"
        yield f"{archive}: passed over {counted(len(links), 'video')} {cause}, such as {links[0]}"
    inner = list(filter(archive_kind, listing.members))
    if inner:
        yield f"{archive}: passed over {counted(len(inner), 'archive')} inside it, such as {inner[0]}; unpack it first"


def _top_files(folder: Location) -> list[str]:
    """All files of a folder that has an archive at its top. Any other, which may be vast, is not searched."""
    names = []
    with suppress(JobError, NoFilesystem):  # the right to read its videos need not include the right to list it
        names = [] if is_web(folder.uri) else folder.children()
    has_only_archives = any(map(archive_kind, names)) and not any(map(is_video, names))
    return [uri for uri, _ in files_in(folder)] if has_only_archives else []


def _further_texts(videos: list[_Archived], listing: Listing, notes: list[str]) -> list[dict[str, Any]]:
    """For each of an archive's videos, the texts of sidecars such as KEY.info.json, by what follows the key."""
    owners = defaultdict[str, set[int]](set)
    for index, video in enumerate(videos):
        for stem in video.stems:
            owners[stem].add(index)
    texts: list[dict[str, Any]] = [{} for _ in videos]
    for name in listing.members if listing.sidecars else ():
        stem, extension = os.path.splitext(name)
        if extension not in _SIDECARS or stem in owners:
            continue
        while stem not in owners and (shorter := os.path.splitext(stem)[0]) != stem:
            stem = shorter
        if len(owners.get(stem, ())) == 1:
            (index,) = owners[stem]
            ending = name.removeprefix(stem)
            texts[index][ending[1:]] = without_secrets(videos[index].sidecar(ending, notes))
    return texts


def _json_beside(video: _Archived, notes: list[str]) -> dict[str, Any]:
    text = video.sidecar(".json", notes)
    try:
        value = json.loads(text or "{}")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the JSON beside {video.name} in {video.archive} is not valid: {error}") from None
    return dict(without_secrets(value if isinstance(value, dict) else {"json": value}))


def _table_of(rows: list[dict[str, Any]]) -> pa.Table | None:
    """A column whose cells share no type that Parquet can store becomes JSON text."""
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [row.get(name) for row in rows]
        try:
            columns[name] = pa.array(cells)
            pq.write_table(pa.table({name: columns[name][:0]}), pa.BufferOutputStream())
        except (pa.ArrowException, OverflowError, UnicodeError):
            columns[name] = pa.array([None if cell is None else json.dumps(cell) for cell in cells], pa.string())
    return pa.table(columns) if columns else None

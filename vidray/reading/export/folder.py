"""An export's folder, and the record that says which files in it are the export's, as the export wrote them."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ...errors import UsageError
from ...format.files import LITTER, checksum, to_json
from ...storage.location import Location
from ...storage.parallel import in_parallel
from ...storage.seals import is_as_written, not_replaceable

VIDEOS = "videos"
LISTS = ("trainer.jsonl", "metadata.jsonl")
# Hugging Face's readers pass over hidden names.
_PRIVATE = ".vidray-export"
_MEDIA_NAME = re.compile(rf"{VIDEOS}/\d+-\d+\.(mp4|png)")


def caption_name(name: str) -> str:
    return os.path.splitext(name)[0] + ".txt"


class _Record(NamedTuple):
    purpose: dict[str, Any]
    files: list[str]  # the media, each of which carries its own seal
    texts: dict[str, str]  # the checksum of each caption and list


class ExportFolder:
    """Where an export goes. It replaces and deletes only files that an export wrote and that nobody has changed."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._record = location / f"{_PRIVATE}/record.json"
        self._staging = location / f"{_PRIVATE}/staging"

    def take_up(
        self, purpose: dict[str, Any], media: list[str], texts: Mapping[str, bytes], overwrite: bool
    ) -> set[str]:
        """Claim the folder for these files, and give the names of those that are there already."""
        wanted = _Record(purpose, media, {name: checksum([data]) for name, data in texts.items()})
        earlier = self._read_record()
        if earlier is None:
            self._require_empty()
            earlier = _Record(purpose, [], {})
        if earlier.purpose != purpose and not overwrite:
            changed = [name for name, value in purpose.items() if earlier.purpose.get(name) != value]
            raise UsageError(
                f"{self.location} holds an export that differs in its {' and '.join(changed)}; "
                "use --overwrite to replace it, or another folder"
            )

        present = {*(f"{VIDEOS}/{name}" for name in (self.location / VIDEOS).files()), *self.location.children()}
        # The lists hold absolute paths, so they are always written afresh.
        in_the_way = set(LISTS)
        if overwrite:
            all_media = [name for name in (*earlier.files, *media) if _MEDIA_NAME.fullmatch(name)]
            in_the_way |= {*all_media, *map(caption_name, all_media)}
        in_the_way &= present
        self._require_unchanged(sorted(in_the_way), earlier, wanted)
        if overwrite:  # until they are gone, the record must still name them, and match no export
            self._save(earlier._replace(purpose={}))
        self._remove(self.location / name for name in in_the_way)
        self._save(wanted)
        return present - in_the_way

    def write(self, name: str, data: bytes) -> None:
        (self.location / name).write(data, self._staging)

    def finish(self) -> None:
        self._remove(self._staging / name for name in self._staging.children())

    def _require_unchanged(self, names: list[str], earlier: _Record, wanted: _Record) -> None:
        own_media = set(earlier.files)

        def is_unchanged(name: str) -> bool:
            data = (self.location / name).read()
            if name in own_media:
                return is_as_written(data)
            return checksum([data]) in (earlier.texts.get(name), wanted.texts.get(name))

        for name, verdict in zip(names, in_parallel(is_unchanged, names), strict=True):
            if not verdict:
                raise not_replaceable(self.location / name)

    def _remove(self, files: Iterable[Location]) -> None:
        in_parallel(Location.remove, files)

    def _save(self, record: _Record) -> None:
        self._record.write(to_json(record._asdict()), self._staging)

    def _read_record(self) -> _Record | None:
        data = self._record.read_if_present()
        if data is None:
            return None
        with suppress(ValueError, LookupError, TypeError):
            record = json.loads(data)
            return _Record(dict(record["purpose"]), list(map(str, record["files"])), dict(record.get("texts", {})))
        raise UsageError(f"{self._record} is damaged; empty the folder, or name another")

    def _require_empty(self) -> None:
        info = self.location.info()
        others = [name for name in self.location.children() if name not in (*LITTER, _PRIVATE)]
        if others or (info and info["type"] != "directory"):
            example = f", such as {others[0]}" if others else ""
            raise UsageError(f"{self.location} holds other files{example}; name a new or empty folder")

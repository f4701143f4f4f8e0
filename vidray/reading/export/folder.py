"""An export's folder, and the record that says which files in it are the export's."""

import json
import os
import re
from contextlib import suppress
from typing import Any

from ...errors import UsageError
from ...format.files import LITTER, to_json
from ...storage.location import Location
from ...storage.parallel import in_parallel

VIDEOS = "videos"
# Hugging Face's readers pass over hidden names.
_PRIVATE = ".vidray-export"
_LISTS = ("metadata.jsonl", "trainer.jsonl")
_MEDIA_NAME = re.compile(rf"{VIDEOS}/\d+-\d+\.(mp4|png)")


def caption_name(name: str) -> str:
    return os.path.splitext(name)[0] + ".txt"


class ExportFolder:
    def __init__(self, location: Location) -> None:
        self.location = location
        self._record = location / f"{_PRIVATE}/record.json"
        self._staging = location / f"{_PRIVATE}/staging"

    def take_up(self, purpose: dict[str, Any], names: list[str], overwrite: bool) -> set[str]:
        """Claim the folder for these files, and give the names of those that are there already."""
        earlier = self._read_record()
        if earlier is None:
            self._require_empty()
        elif overwrite:
            own = [name for name in earlier["files"] if _MEDIA_NAME.fullmatch(name)]
            # Until they are gone, the record must still name them, and match no export.
            self._record.write(to_json({"purpose": {}, "files": own}), self._staging)
            in_parallel(Location.remove, [self.location / name for name in (*_LISTS, *own, *map(caption_name, own))])
        elif earlier["purpose"] != purpose:
            changed = [name for name, value in purpose.items() if earlier["purpose"].get(name) != value]
            raise UsageError(
                f"{self.location} holds an export that differs in its {' and '.join(changed)}; "
                "use --overwrite to replace it, or another folder"
            )

        present = {f"{VIDEOS}/{name}" for name in (self.location / VIDEOS).files()}
        if earlier is None or overwrite:
            foreign = sorted(present & {*names, *map(caption_name, names)})
            if foreign:
                raise UsageError(f"{self.location / foreign[0]} is not the earlier export's; move it away")
            self._record.write(to_json({"purpose": purpose, "files": names}), self._staging)
        return present

    def write(self, name: str, data: bytes) -> None:
        (self.location / name).write(data, self._staging)

    def finish(self, lists: dict[str, bytes]) -> None:
        for name, data in lists.items():
            self.write(name, data)
        in_parallel(Location.remove, [self._staging / name for name in self._staging.children()])

    def _read_record(self) -> dict[str, Any] | None:
        data = self._record.read_if_present()
        if data is None:
            return None
        with suppress(ValueError, LookupError, TypeError):
            record = json.loads(data)
            return {"purpose": dict(record["purpose"]), "files": list(map(str, record["files"]))}
        raise UsageError(f"{self._record} is damaged; empty the folder, or name another")

    def _require_empty(self) -> None:
        info = self.location.info()
        others = [name for name in self.location.children() if name not in (*LITTER, _PRIVATE)]
        if others or (info and info["type"] != "directory"):
            example = f", such as {others[0]}" if others else ""
            raise UsageError(f"{self.location} holds other files{example}; name a new or empty folder")

"""Read dataset.json."""

import json
import re
from typing import Any

from ..errors import DatasetError
from ..settings import Settings
from ..storage.location import Location
from .files import DATA_FOLDERS, JOB_FOLDER, MANIFEST
from .schema import ARRAY_TYPES
from .upgrade import upgraded_manifest

NEWEST_VERSION = 2


def read_manifest(dataset: Location) -> dict[str, Any]:
    """dataset.json, with every path in it proved to lie inside the dataset."""
    if (data := (dataset / MANIFEST).read_if_present()) is None:
        if (dataset / JOB_FOLDER).children():
            raise DatasetError(f"{dataset} is unfinished; run the same command again to finish it")
        raise DatasetError(f"there is no dataset at {dataset}: it has no {MANIFEST}")
    try:
        manifest = json.loads(data)
        if (version := manifest["format_version"]) > NEWEST_VERSION:
            raise DatasetError(
                f"{dataset} has format version {version}, and this vidray reads up to {NEWEST_VERSION}; upgrade vidray"
            )
        for file in (*manifest["shards"], *manifest["tables"]):
            folder, _, name = file["path"].partition("/")
            if folder not in DATA_FOLDERS or not re.fullmatch(r"\w[\w.-]*", name):
                raise DatasetError(f"{dataset}/{MANIFEST} names a file outside the dataset: {file['path']!r}")
            int(file["size"]), str(file["checksum"])
        Settings.of_record(manifest["settings"])
        if version == 1:
            [[int(side) for side in shard["shape"]] for shard in manifest["shards"]]
        elif not all(kind["dtype"] in (*ARRAY_TYPES, "string") for kind in manifest["fields"].values()):
            raise ValueError("unknown dtype")
        manifest["classes"], manifest["totals"]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DatasetError(f"{dataset}/{MANIFEST} is damaged, or is not vidray's: {error!r}") from None
    return upgraded_manifest(manifest)

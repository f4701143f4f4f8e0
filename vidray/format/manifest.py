"""Read dataset.json."""

import json
import re
from collections.abc import Mapping
from typing import Any

from ..errors import DatasetError
from ..settings import StoredSettings
from ..storage.location import Location
from .files import DATA_FOLDERS, JOB_FOLDER, MANIFEST
from .shards import NEWEST_VERSION, ShardFormat, format_of
from .upgrade import upgraded_manifest

Manifest = dict[str, Any]


def read_manifest(dataset: Location) -> Manifest:
    """dataset.json in today's form, with every path in it proved to lie inside the dataset."""
    data = (dataset / MANIFEST).read_if_present()
    if data is None and (dataset / JOB_FOLDER).children():
        raise DatasetError(f"{dataset} is unfinished; run the same command again to finish it")
    if data is None:
        raise DatasetError(f"there is no dataset at {dataset}: it has no {MANIFEST}")
    try:
        manifest = json.loads(data)
        _check(dataset, manifest)
        return upgraded_manifest(manifest)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DatasetError(f"{dataset}/{MANIFEST} is damaged, or is not vidray's: {error!r}") from None


def format_in(record: Mapping[str, Any]) -> ShardFormat:
    """The format that a manifest, or a job's plan, records."""
    return format_of(record["format_version"], StoredSettings.of_record(record["settings"]))


def _check(dataset: Location, manifest: Manifest) -> None:
    version = manifest["format_version"]
    if version > NEWEST_VERSION:
        raise DatasetError(
            f"{dataset} has format version {version}, and this vidray reads up to {NEWEST_VERSION}; upgrade vidray"
        )
    for file in (*manifest["shards"], *manifest["tables"]):
        folder, _, name = file["path"].partition("/")
        if folder not in DATA_FOLDERS or not re.fullmatch(r"\w[\w.-]*", name):
            raise DatasetError(f"{dataset}/{MANIFEST} names a file outside the dataset: {file['path']!r}")
        if not isinstance(file["size"], int) or not isinstance(file["checksum"], str):
            raise ValueError(f"{file['path']} has no size or checksum")
    format_in(manifest).fields_in(manifest)
    for key in ("classes", "totals"):
        if key not in manifest:
            raise KeyError(key)

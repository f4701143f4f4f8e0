"""A video in a Parquet file is known by its row's number, which holds only while no row before it comes or goes."""

import numpy as np
import pyarrow as pa

from ...errors import UsageError
from ...storage.uris import split_row
from .freshness import Freshness


def refuse_moved_rows(stored: pa.Table, ids: np.ndarray, freshness: Freshness) -> None:
    """Else videos would trade their ids, and one that slid into a removed video's row would be lost.

    `freshness` is that of the stored entries with these ids.
    """
    if not freshness.has_changed.any():
        return
    sources = stored["source"].to_pylist()
    rows_by_content = {}
    for source, file_hash in zip(sources, stored["file_hash"].to_pylist(), strict=True):
        file_and_row = split_row(source or "")
        if file_and_row and file_hash:
            rows_by_content[file_and_row[0], file_hash] = file_and_row[1]

    for index in np.flatnonzero(freshness.has_changed):
        file, row = split_row(sources[ids[index]] or "") or (None, None)  # a removed row may have no source
        stamp = freshness.stamps[index]
        former_row = rows_by_content.get((file, stamp.hash)) if file and stamp else None
        if former_row is not None and former_row != row:
            raise UsageError(
                f"the rows of {file} have moved: row {row} holds the video that was in row {former_row}. Nothing was "
                "changed. Remove that file's videos from the dataset, and give the file under a new name"
            )

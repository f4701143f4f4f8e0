"""A Parquet file as a list. Where it holds the videos themselves, their bytes are not read."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import UsageError, VideoError
from ..storage.location import Location
from ..storage.parquet_rows import holds_bytes, open_parquet, video_column
from ..storage.uris import is_web
from .columns import PATH_NAMES, Columns, column_key
from .list_formats import table_columns


def read_parquet_list(location: Location, path_keys: set[str], size: int | None) -> Iterator[Columns]:
    """`size` rows at a time. `path_keys` are the columns from which the user says that paths come."""
    try:
        with open_parquet(location) as file:
            videos = _column_of_videos(location, file.schema_arrow, path_keys)
            names = _columns_to_read(location, file, videos) if videos else None
            first = 0
            for table in _tables(file, names, size):
                if videos:
                    table = _with_row_addresses(location, table, first, videos, path_keys)
                yield table_columns(table.replace_schema_metadata(file.schema_arrow.metadata), first + 1)
                first += len(table)
    except VideoError as error:
        raise UsageError(f"nothing matches {location}: {error}") from None
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"{location} is not a Parquet file: {error}") from None


def _tables(file: pq.ParquetFile, names: list[str] | None, size: int | None) -> Iterator[pa.Table]:
    if size is None or file.metadata.num_rows <= size:
        yield file.read(names)
        return
    for group in range(file.num_row_groups):  # asked for several, Arrow keeps all that it has read
        yield from (pa.table(batch) for batch in file.iter_batches(size, [group], names, use_threads=False))


def _column_of_videos(location: Location, schema: pa.Schema, path_keys: set[str]) -> str | None:
    """None if the rows name their videos instead."""
    name = video_column(schema)
    with_bytes = {column_key(field.name) for field in schema if holds_bytes(field.type)}
    if path_keys & with_bytes and path_keys != {column_key(name or "")}:
        raise UsageError(f"{location} has several columns of bytes; the one with the videos must be named video")
    has_paths = path_keys - with_bytes or any(
        column_key(other) in set(PATH_NAMES) - with_bytes for other in schema.names
    )
    is_meant = name and (path_keys == {column_key(name)} or (not path_keys and column_key(name) in ("video", "mp4")))
    return name if is_meant or not has_paths else None


def _columns_to_read(location: Location, file: pq.ParquetFile, videos: str) -> list[str]:
    plain = [field.name for field in file.schema_arrow if not holds_bytes(field.type)]
    if _has_only_paths(file, videos):
        return [*plain, f"{videos}.path"]
    if is_web(location.uri):
        raise UsageError(f"{location} holds videos, and its rows have no address on the web; download it first")
    return plain


def _with_row_addresses(location: Location, table: pa.Table, first: int, videos: str, path_keys: set[str]) -> pa.Table:
    """Each row's address as its path, unless it has one beside its bytes. Another column of paths gets a prefix."""
    if videos in table.column_names:
        paths = table.select([videos]).flatten().column(0)
    else:
        paths = pa.array([f"{location.uri}#row={first + row}" for row in range(len(table))], pa.string())
    plain = [own for own in table.column_names if own != videos]
    columns = {f"original_{own}" if column_key(own) in PATH_NAMES else own: table[own] for own in plain}
    return pa.table({videos if path_keys else "path": paths, **columns})


def _has_only_paths(file: pq.ParquetFile, name: str) -> bool:
    """Hugging Face leaves `bytes` empty for videos that stay in their own files."""
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    own = [chunk for chunk in chunks if chunk.path_in_schema == f"{name}.bytes"]
    return bool(own) and all(chunk.statistics and chunk.statistics.null_count == chunk.num_values for chunk in own)

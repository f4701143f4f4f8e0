"""A Parquet file as a list. Where it holds the videos themselves, their bytes are not read."""

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import UsageError, VideoError
from ..storage.location import Location
from ..storage.parquet_rows import holds_bytes, open_parquet, video_column
from ..storage.uris import is_web
from .columns import PATH_NAMES, Columns, column_key
from .list_formats import table_columns


def read_parquet_list(location: Location, path_keys: set[str]) -> Columns:
    """`path_keys` are the columns from which the user says that paths come."""
    try:
        with open_parquet(location) as file:
            name = _column_of_videos(location, file.schema_arrow, path_keys)
            return table_columns(_with_row_addresses(location, file, name, path_keys) if name else file.read())
    except VideoError as error:
        raise UsageError(f"nothing matches {location}: {error}") from None
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"{location} is not a Parquet file: {error}") from None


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


def _with_row_addresses(location: Location, file: pq.ParquetFile, name: str, path_keys: set[str]) -> pa.Table:
    """The columns without bytes, and each row's address as its path. Another column of paths gets a prefix."""
    plain = [field.name for field in file.schema_arrow if not holds_bytes(field.type)]
    table = file.read(plain)
    if _has_only_paths(file, name):
        paths = file.read([f"{name}.path"]).flatten().column(0)
    elif is_web(location.uri):
        raise UsageError(f"{location} holds videos, and its rows have no address on the web; download it first")
    else:
        paths = pa.array([f"{location.uri}#row={row}" for row in range(file.metadata.num_rows)], pa.string())
    columns = {f"original_{own}" if column_key(own) in PATH_NAMES else own: table[own] for own in plain}
    return pa.table({name if path_keys else "path": paths, **columns}, metadata=file.schema_arrow.metadata)


def _has_only_paths(file: pq.ParquetFile, name: str) -> bool:
    """Hugging Face leaves `bytes` empty for videos that stay in their own files."""
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    own = [chunk for chunk in chunks if chunk.path_in_schema == f"{name}.bytes"]
    return bool(own) and all(chunk.statistics and chunk.statistics.null_count == chunk.num_values for chunk in own)

"""Check the whole numbers that a dataset's methods take."""

import operator
from typing import Any

from ..errors import UsageError


class _NotWhole(UsageError, TypeError):
    """Callers that catch TypeError, as Python's own sequences raise it, catch this too."""


def whole(name: str, value: Any, least: int | None = 0) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise _NotWhole(f"{name} must be a whole number, not {value!r}") from None
    if least is not None and number < least:
        raise UsageError(f"{name} must be {least} or more, not {number}")
    return number


def rank_among(shard_id: Any, num_shards: Any) -> tuple[int, int]:
    ranks = whole("num_shards", num_shards, least=1)
    rank = whole("shard_id", shard_id)
    if rank >= ranks:
        raise UsageError(f"shard_id must be from 0 to num_shards - 1, but they are {shard_id} and {num_shards}")
    return rank, ranks

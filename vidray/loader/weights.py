"""The loader's `weights`, as one number for each entry."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..errors import UsageError
from ..inputs.table import Inputs
from ..words import counted, suggestion


class Weights(NamedTuple):
    """For each entry, its weight, and the group whose share an epoch should keep, such as its class."""

    values: np.ndarray
    groups: np.ndarray


def weights_of(asked: Any, inputs: Inputs, is_usable: np.ndarray) -> Weights:
    """An entry that is not usable gets none, and the others of its group make up for it."""
    no_groups = np.zeros(len(inputs.table), np.int64)
    if asked is None:
        weights = Weights(is_usable.astype(float), no_groups)
    elif isinstance(asked, str) and asked != "balanced":
        weights = Weights(_column(asked, inputs) * is_usable, no_groups)
    else:
        groups, shares = _classes(inputs) if isinstance(asked, str) else _inputs(asked, inputs)
        sizes = np.bincount(groups, is_usable, len(shares))
        weights = Weights((shares / sizes.clip(1))[groups] * is_usable, groups)
    if not weights.values.any():
        raise UsageError("no entry has a weight above 0")
    return weights


def _classes(inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
    label_ids = inputs.table["label_id"].to_numpy()
    unlabelled = np.flatnonzero(label_ids < 0)
    if len(unlabelled):
        source = inputs.table["source"][int(unlabelled[0])]
        raise UsageError(
            f"weights='balanced' needs classes, and {counted(len(unlabelled), 'video')} such as {source} have none"
        )
    return label_ids, np.ones(label_ids.max() + 1)


def _inputs(asked: Any, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
    shares = asked.tolist() if hasattr(asked, "tolist") else asked
    if not isinstance(shares, Sequence) or not all(
        isinstance(share, int | float) and 0 <= share < np.inf for share in shares
    ):
        raise UsageError(f"weights takes 'balanced', a column's name, or a number from 0 for each input, not {asked!r}")
    if len(shares) != len(inputs.entries_by_input):
        raise UsageError(
            f"weights has {counted(len(shares), 'share')} for {counted(len(inputs.entries_by_input), 'input')}"
        )
    return np.repeat(np.arange(len(shares)), inputs.entries_by_input), np.array(shares, float)


def _column(name: str, inputs: Inputs) -> np.ndarray:
    has_extra = "extra" in inputs.table.column_names
    extra = inputs.table.select(["extra"] if has_extra else []).flatten()
    names = [column.removeprefix("extra.") for column in extra.column_names]
    name = name if name in names else name.removeprefix("extra.")
    if name not in names:
        raise UsageError(f"weights names the column {name}, which the inputs lack{suggestion(name, names)}")
    try:
        values = np.asarray(extra[f"extra.{name}"].cast(pa.float64()).to_numpy())
    except pa.ArrowException as error:
        raise UsageError(f"weights needs numbers in the column {name}: {error}") from None
    unfit = np.flatnonzero(~((values >= 0) & np.isfinite(values)))
    if len(unfit):
        source = inputs.table["source"][int(unfit[0])]
        raise UsageError(f"weights needs a number from 0 in the column {name}, and {source} has {values[unfit[0]]}")
    return values

"""Apply to a job's inputs the removals that outlast --overwrite."""

from contextlib import suppress

import numpy as np

from ...display.console import Console
from ...errors import DatasetError, UsageError
from ...inputs.table import Inputs
from ...ledger.ledger import Ledger
from ...settings import Running
from ...words import counted
from .bars import Bars, content_warning
from .stored import Stored


def bars_to_keep(ledger: Ledger, inputs: Inputs, running: Running) -> Bars:
    """The bars that the output will have in its file once this command has begun to write."""
    bars = Bars.kept_in(ledger.output)
    if running.overwrite and ledger.has_our_manifest():
        with suppress(DatasetError):  # --overwrite is the way out of a dataset that cannot be read
            bars = bars.joined(Bars.in_videos(Stored(ledger.output).entries))
    return bars.lifted_for(inputs.table, ledger.output.storage) if running.restore else bars


def without_barred(inputs: Inputs, bars: Bars, ledger: Ledger, console: Console) -> Inputs:
    by_name = bars.bar_by_name(inputs.table)
    by_content = bars.bar_by_content(inputs.table, np.flatnonzero(~by_name), ledger.output.storage)
    if by_name.any():
        count = counted(int(by_name.sum()), "removed entry", "removed entries")
        console.warn(
            f"skipped {count}, such as {inputs.table['source'][int(by_name.argmax())]}; --restore would let it in"
        )
    if by_content.any():
        console.warn(content_warning(inputs.table["source"].filter(by_content).to_pylist()))
    is_barred = by_name | by_content
    if is_barred.all():
        raise UsageError(f"every input was removed from {ledger.output}; give --restore to let them back in")
    return inputs.without(is_barred) if is_barred.any() else inputs

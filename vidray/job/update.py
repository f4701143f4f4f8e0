"""`--update` and `--retry-failed`: decode only what is new or changed, and write the dataset's next revision."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from ..dataset.format import checksum
from ..dataset.tables import shared_columns, with_columns
from ..display.report import changes_line, counted
from ..errors import UsageError
from ..ledger.ledger import Ledger, Marker
from ..plan.units import unit_bounds
from .changes import Changes, find_changes
from .dry_run import dry_run
from .pairing import count_lookalikes
from .resume import START_OVER, corrections, has_these_inputs, require_same_device, require_same_settings
from .revision import Edits, Revision
from .session import Session
from .stored import Stored


def update(session: Session, may_retry: np.ndarray | None = None) -> str:
    """Gives the summary's line. With nothing to do, it takes neither the lease nor Ray."""
    stored, changes = _compare(session, may_retry)
    if _is_idle(stored, changes) and not stored.ledger.leftovers(stored.manifest):
        return _counts(changes)
    claim = session.claim
    if not stored.is_current():
        stored, changes = _compare(session, may_retry)
    if _is_idle(stored, changes):
        stored.ledger.clear_leftovers(stored.manifest)
        return _counts(changes)

    _warn(session, stored, changes)
    decoded = _decode(session, stored, changes)
    # A model may have read the labels, so there they change only with its outputs.
    relabelled = changes.relabelled[stored.has_status("failed")[changes.relabelled] | (not session.settings.model)]
    facts = {"classes": changes.classes, "inputs_checksum": session.inputs.checksum()}
    if stored.lacks_keys:
        _learn_keys(stored, session.inputs.table, changes.paired)
    revision = Revision(
        stored, Edits(shared_columns(changes.only(relabelled)), decoded, lost=changes.lost, facts=facts), claim
    )
    revision.write()
    if kept := sorted(revision.kept_after_failure):
        session.console.warn(
            f"{counted(len(kept), 'video')} could not be decoded again, and kept the old clips, such as {kept[0]}"
        )
    return _counts(changes)


def dry_update(session: Session) -> None:
    stored, changes = _compare(session, None)
    _warn(session, stored, changes)
    print(f"Dry run: {stored.reader.location} would change as follows; nothing was written", _counts(changes), sep="\n")
    if len(ids := np.append(changes.redone, changes.added)):
        dry_run(changes.only(ids), stored.reader.location, session.settings, stored.manifest["format_version"])


def _compare(session: Session, may_retry: np.ndarray | None) -> tuple[Stored, Changes]:
    stored, settings = Stored(session.ledger.output), session.settings
    require_same_settings(session.ledger.output, stored.manifest, settings)
    changes = find_changes(stored, session.inputs, np.array(settings.retry_failed) if may_retry is None else may_retry)
    if (
        not settings.update
        and (difference := _difference(stored, changes))
        and not has_these_inputs(stored.manifest, session.inputs)
    ):
        advice = f"add --update to add and correct entries, or {START_OVER}"
        raise UsageError(f"{session.ledger.output} was written from other inputs: {difference}; {advice}")
    return stored, changes


def _difference(stored: Stored, changes: Changes) -> str | None:
    if len(changes.added):
        return f"{changes.only(changes.added[:1])['source'][0]} is new"
    for ids, what in ((changes.relabelled, "label or extra"), (changes.resized, "size")):
        if len(ids):
            return f"the {what} of video {ids[0]} has changed"
    return f"they lack {counted(changes.left, 'video')}" if changes.left and not stored.revision else None


def _is_idle(stored: Stored, changes: Changes) -> bool:
    return not len(changes.entries) and changes.classes == stored.manifest["classes"]


def _counts(changes: Changes) -> str:
    counts = {name: len(getattr(changes, name)) for name in ("added", "relabelled", "redone")}
    return changes_line(**counts, skipped=changes.skipped, left=changes.left)


def _warn(session: Session, stored: Stored, changes: Changes) -> None:
    count, example = count_lookalikes(changes.only(changes.added), stored.entries) if len(changes.added) else (0, None)
    if count:
        what = "the same file name in another folder, or an overlapping range"
        session.console.warn(f"{count:,} of the new entries look like stored ones ({what}), such as {example}")
    if missing := len(np.setdiff1d(changes.lost, changes.redone)):
        session.console.warn(f"a lost shard held clips of {counted(missing, 'video')} that the inputs do not name")
    decoded = changes.only(np.append(changes.redone, changes.added))
    for warning in corrections(stored.manifest["vidray_version"], decoded, session.settings) if len(decoded) else ():
        session.console.warn(warning)


def _decode(session: Session, stored: Stored, changes: Changes) -> dict[int, Marker]:
    """An entry that is done again stays in its work unit, and new ones make new units."""
    homes, added = stored.units_of(changes.redone), changes.only(changes.added)
    redone, cuts = changes.only(changes.redone), [*np.flatnonzero(np.diff(homes, prepend=-1)).tolist(), len(homes)]
    units = {int(homes[first]): redone[first:stop] for first, stop in pairwise(cuts)}
    version, revision, sizes = stored.manifest["format_version"], stored.revision + 1, added["size"].to_numpy()
    bounds = unit_bounds(sizes, session.settings.batch_size) if version == 1 else unit_bounds(sizes)
    units |= {
        unit: added[first:stop] for unit, (first, stop) in enumerate(pairwise(bounds), max(stored.files["videos"]) + 1)
    }
    if not units:
        return {}
    require_same_device(session.ledger.output, stored.manifest["device"], session.device)
    work = (repr(table.drop_columns("uri").to_pylist()).encode() for table in units.values())
    Ledger(session.ledger.output, revision).begin_update(f"{revision} {checksum(work)}")
    return session.decode(units, version, revision, stored.reader.fields)


def _learn_keys(stored: Stored, inputs: pa.Table, paired: np.ndarray) -> None:
    """Rows from release 1.0 take the keys of the entries that they were paired with."""
    keys = stored.entries["entry_key"].to_numpy()
    keys[paired[paired >= 0]] = inputs["entry_key"].to_numpy()[paired >= 0]
    stored.entries = with_columns(stored.entries, entry_key=pa.array(keys, pa.string()))

"""Before --overwrite erases anything, show that the new job can read a video.

The trial is a tiny job of its own in the private folder, on the same cluster. It takes one frame of each entry, and
ends at the first that gives one.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from ..errors import JobError
from ..format.shards import format_for
from ..format.tables import with_columns
from ..inputs.disk_table import DiskTable
from ..ledger.lease import lease
from ..ledger.ledger import TRIAL_FOLDER
from ..plan.sampling import spread
from ..settings import Contents, StoredSettings
from ..settings.values import PICKS
from ..worker.unit import Job
from .bundling import Units, bounds_of
from .session import Session

_FIRST_TRIED = 4


def require_readable_video(session: Session) -> None:
    output = session.ledger.output
    entries = session.inputs.entries
    shard_format = format_for(_without_steps(session.settings.stored), picks_frames=True)

    def rounds() -> Iterator[Units]:
        """A few entries need only one actor. All are tried only if those fail."""
        few = entries.take(spread(len(entries), min(len(entries), _FIRST_TRIED)))
        yield Units.between(DiskTable([_picking_one_frame(few)]), [0, len(few)])
        if len(entries) > len(few):
            bounds = bounds_of(entries, shard_format)
            yield Units.between(DiskTable(map(_picking_one_frame, entries.parts)), bounds, first_unit=1)

    causes = Counter[str]()
    session.ledger.clear_trial()
    try:
        with lease(output / TRIAL_FOLDER, session.console.tell) as claim:
            job = Job(shard_format, session.settings.actors, claim)
            for units in rounds():
                with closing(session.run(job, units)) as markers:
                    for marker in markers:
                        if marker.totals.get("failed", 0) < marker.totals["videos"]:
                            return
                        causes.update(marker.failures)
    finally:
        session.ledger.clear_trial()
    cause = causes.most_common(1)[0][0]
    raise JobError(f"every video failed, most often with: {cause}; {output} was left as it is", resumable=False)


def _picking_one_frame(entries: pa.Table) -> pa.Table:
    entries = entries.drop_columns([role for role in PICKS if role in entries.column_names])
    return with_columns(entries, frame_numbers=pa.repeat(pa.scalar([0]), len(entries)))


def _without_steps(settings: StoredSettings) -> StoredSettings:
    clips = settings.clips.changed(split_shots=False, trim_bars=False)
    return StoredSettings(replace(clips, contents=Contents()))

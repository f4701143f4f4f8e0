"""Probe a sample of the inputs, and say what a real run would write."""

from collections import Counter
from itertools import pairwise

import numpy as np

from .errors import VideoError
from .plan.sampling import spread
from .plan.units import Entry, unit_bounds
from .report import STRETCH_ADVICE, byte_size, counted, disk_warning
from .selection import assign_blame, select
from .settings import Settings
from .store.inputs import Inputs, entries_of
from .store.ledger import in_parallel
from .store.location import Location

PROBED_VIDEOS = 32


def dry_run(inputs: Inputs, output: Location, settings: Settings) -> None:
    count = len(inputs.table)
    picks = spread(count, min(count, PROBED_VIDEOS))

    def probe(item: tuple[Entry, Location]) -> tuple[tuple[int, int], int, int, bool] | str:
        """The output size, the counts of clips and real frames, and whether it is stretched; or why it fails."""
        try:
            found = select(*item, settings)
        except Exception as error:
            if isinstance(blamed := assign_blame(error, item[1]), VideoError):
                return f"{item[0].source}: {blamed}"
            raise blamed from None
        return (
            found.canvas.size,
            len(found.sample),
            int((found.sample.frame_numbers >= 0).sum()),
            found.canvas.stretched,
        )

    probes = in_parallel(probe, entries_of(inputs.table.take(picks), output.storage))
    # Each video stands in for the unprobed ones around it, so the totals are exact when all were probed.
    nearest = np.searchsorted((picks[:-1] + picks[1:]) / 2, np.arange(count)).tolist()
    clips = frames = stored_clips = stored_bytes = 0
    for first, stop in pairwise(unit_bounds(inputs.sizes, settings.batch_size)):
        by_size = Counter[tuple[int, int]]()
        for found in (probes[index] for index in nearest[first:stop]):
            if not isinstance(found, str):
                by_size[found[0]] += found[1]
                frames += found[2]
        for size, number in by_size.items():
            rows = number + -number % settings.batch_size * settings.pad_last_batch
            clips, stored_clips, stored_bytes = (
                clips + number,
                stored_clips + rows,
                stored_bytes + rows * settings.clip_bytes(*size),
            )

    read = [found for found in probes if not isinstance(found, str)]
    shapes = [str(list(settings.clip_shape(*size))) for size, _ in Counter(found[0] for found in read).most_common()]
    about = "about " * (len(picks) < count)
    print(f"Dry run: probed {len(picks)} of {counted(count, 'video')}; nothing was written")
    if shapes:
        print(
            f"  clip      {settings.dtype} {settings.layout} {', '.join(shapes[:3])}"
            + " and others" * (len(shapes) > 3)
        )
    print(f"  expected  {about}{counted(clips, 'clip')}, {about}{byte_size(stored_bytes)}")
    if stored_clips:
        print(f"  padding   {about}{1 - frames / (stored_clips * settings.sequence_length):.1%} of the stored frames")
    if empty := sum(not found[1] for found in read):
        print(f"  note      {counted(empty, 'probed video')} gave no clip")
    if stretched := sum(found[3] for found in read):
        print(f"  note      {STRETCH_ADVICE.format(counted(stretched, 'probed video'))}")
    for failure in (found for found in probes if isinstance(found, str)):
        print(f"  failed    {failure}")
    if warning := disk_warning(output, stored_bytes):
        print(f"  warning   {warning}")

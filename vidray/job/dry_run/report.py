"""Say what a real run would write."""

from collections.abc import Iterator

import pyarrow as pa

from ...display.report import STRETCH_ADVICE, byte_size, counted, picture_lines, shape_lines, size_advice
from ...errors import JobError
from ...settings import Settings
from ...storage.location import Location
from .estimate import Estimate, estimate

PROBED_VIDEOS, _FAILURES_SHOWN = 256, 20


def dry_run(entries: pa.Table, output: Location, settings: Settings, format_version: int) -> None:
    found = estimate(entries, output.storage, settings, format_version, PROBED_VIDEOS)
    print(f"Dry run: probed {found.probed} of {counted(len(entries), 'video')}; nothing was written")
    print(*_lines(found, output, settings), sep="\n")
    if len(found.failures) == found.probed:
        raise JobError(f"every probed video failed, the first with: {found.failures[0]}", resumable=False)


def _lines(found: Estimate, output: Location, settings: Settings) -> Iterator[str]:
    about, size = "about " * (not found.is_exact), found.frame_bytes + found.audio_bytes
    shapes = {str(list(shape)): round(count * found.kept_share) for shape, count in found.shapes.most_common()}
    if shapes:
        yield f"  clip      {settings.dtype} {settings.layout} {', '.join(list(shapes)[:3])}" + " and others" * (
            len(shapes) > 3
        )
    clips = counted(round(found.shapes.total() * found.kept_share), "clip")
    yield f"  expected  {about}{clips}, {about}{byte_size(size)}" + ", and the model's outputs" * bool(settings.model)
    yield from shape_lines(shapes, round(found.enlarged * found.kept_share))
    if found.stored_frames and not settings.compress:
        yield f"  padding   {about}{1 - found.frames / found.stored_frames:.1%} of the stored frames"
    if found.stored_frames > 2 * found.frames and not settings.compress:
        in_batches = 2 * found.batch_padding_frames > found.stored_frames - found.frames
        advice = "--no-pad-last-batch or a smaller --batch-size" if in_batches else "--max-frames or --pad drop"
        yield f"  note      padding is most of the bytes; {advice} would save it"
    if found.kept_share < 1:
        yield f"  note      --keep drops about {1 - found.kept_share:.0%} of the clips by their scores"
    yield from picture_lines(found.pictures, "probed video", settings.untagged)
    if found.without_clips:
        yield f"  note      {counted(found.without_clips, 'probed video')} gave no clip"
    if found.stretched:
        yield f"  note      {STRETCH_ADVICE.format(counted(found.stretched, 'probed video'))}"
    yield from (f"  failed    {failure}" for failure in found.failures[:_FAILURES_SHOWN])
    if len(found.failures) > _FAILURES_SHOWN:
        yield f"  failed    and {len(found.failures) - _FAILURES_SHOWN} more"
    if warning := size_advice(output, size, settings):
        yield f"  warning   {warning}"

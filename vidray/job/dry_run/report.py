"""Say what a real run would write."""

from collections.abc import Iterator

from ...display.size_advice import size_advice
from ...display.summary import STRETCH_ADVICE, picture_lines, shape_lines
from ...errors import JobError
from ...format.shards import ShardFormat
from ...inputs.disk_table import DiskTable
from ...settings import StoredSettings
from ...storage.location import Location
from ...words import byte_size, counted
from .estimate import Estimate, estimate

_SHAPES_NAMED = 3
_FAILURES_SHOWN = 20


def dry_run(entries: DiskTable, output: Location, shard_format: ShardFormat) -> None:
    found = estimate(entries, output.storage, shard_format)
    print(f"Dry run: probed {found.probed} of {counted(len(entries), 'video')}; nothing was written")
    print(*_size_lines(found, shard_format.settings), *_notes(found, output, shard_format.settings), sep="\n")
    if len(found.failures) == found.probed:
        raise JobError(f"every probed video failed, the first with: {found.failures[0]}", resumable=False)


def _size_lines(found: Estimate, settings: StoredSettings) -> Iterator[str]:
    about = "" if found.is_exact else "about "
    pixels = settings.clips.pixels
    shapes = {str(list(shape)): round(count * found.kept_share) for shape, count in found.shapes.most_common()}
    if shapes:
        others = " and others" if len(shapes) > _SHAPES_NAMED else ""
        yield f"  clip      {pixels.dtype} {pixels.layout} {', '.join(list(shapes)[:_SHAPES_NAMED])}{others}"
    clips = counted(round(found.shapes.total() * found.kept_share), "clip")
    unknown = ", and the model's outputs" if settings.model.model else ""
    yield f"  expected  {about}{clips}, {about}{byte_size(found.total_bytes)}{unknown}"
    yield from shape_lines(shapes, round(found.enlarged * found.kept_share))
    if settings.output.compress or not found.stored_frames:
        return
    yield f"  padding   {about}{1 - found.frames / found.stored_frames:.1%} of the stored frames"
    if found.stored_frames > 2 * found.frames:
        in_batches = 2 * found.batch_padding_frames > found.stored_frames - found.frames
        advice = "--no-pad-last-batch or a smaller --batch-size" if in_batches else "--max-frames or --pad drop"
        yield f"  note      padding is most of the bytes; {advice} would save it"


def _notes(found: Estimate, output: Location, settings: StoredSettings) -> Iterator[str]:
    if found.kept_share < 1:
        yield f"  note      --keep drops about {1 - found.kept_share:.0%} of the clips by their scores"
    yield from picture_lines(found.pictures, "probed video", settings.clips.corrections.untagged)
    if found.without_clips:
        yield f"  note      {counted(found.without_clips, 'probed video')} gave no clip"
    if found.stretched:
        yield f"  note      {STRETCH_ADVICE.format(counted(found.stretched, 'probed video'))}"
    for failure in found.failures[:_FAILURES_SHOWN]:
        yield f"  failed    {failure}"
    if len(found.failures) > _FAILURES_SHOWN:
        yield f"  failed    and {len(found.failures) - _FAILURES_SHOWN} more"
    warning = size_advice(output, found.total_bytes, 0, settings.has_raw_frames)
    if warning:
        yield f"  warning   {warning}"

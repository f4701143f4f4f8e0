"""The commands `probe`, `duplicates` and `split`."""

from collections.abc import Iterator
from html import escape
from typing import Any

import numpy as np
import pyarrow as pa

from .. import api
from ..catalog.table import read_catalog
from ..clip import strip_of
from ..display.catalog import catalog_lines, split_lines
from ..display.console import Console
from ..display.preview import is_page, write_page
from ..errors import VidrayError
from ..film_strip import Strip, strips_html
from ..reading.arguments import whole
from ..settings import Pixels, parse_settings
from ..words import counted

_PAIRS_PRINTED = 20
_PAIRS_DRAWN = 100
_FRAMES_DRAWN = 6
_THUMBNAIL_SIDE = 112


def probe(inputs: list[str], output: str | None, fingerprints: bool, **options: Any) -> int:
    from ..job.cataloguing import probe_collection

    settings = parse_settings(options, api.PROBE_OPTIONS)
    console = Console(settings.running.quiet)
    catalog = probe_collection(inputs, fingerprints, settings, console, output)
    for line in catalog_lines(catalog):
        console.result(line)
    return int(all(part["status"].unique().to_pylist() == ["failed"] for part in catalog.parts))


def duplicates(catalog: str, against: str | None, output: str | None, **options: Any) -> int:
    from ..catalog.saving import require_room_for_pairs, save_table

    storage = api.storage_for(options)
    target = storage.locate(output) if output else None
    if target and not is_page(target):
        require_room_for_pairs(target)
    first = read_catalog(catalog, storage)
    second = read_catalog(against, storage) if against else None
    pairs = api.find_duplicates(first, second)

    if target and is_page(target):
        shown = pairs.sort_by("seconds")[:_PAIRS_DRAWN]
        heading = f"{counted(len(pairs), 'pair')}; the {len(shown):,} that share the least are shown"
        strips = _pair_strips(shown, first, first if second is None else second, options)
        write_page(strips_html(strips, f"<p><b>{escape(heading)}</b></p>"), target)
    elif target:
        save_table(pairs, target)

    print(f"{counted(len(pairs), 'pair')} with shared footage")
    for pair in pairs[:_PAIRS_PRINTED].to_pylist():
        print("  {seconds:g} s: {source_a} from {start_a:g} s, and {source_b} from {start_b:g} s".format(**pair))
    if len(pairs) > _PAIRS_PRINTED and not target:
        print(f"  and {len(pairs) - _PAIRS_PRINTED:,} more, which --output would save")
    return 0


def split(catalog: str, parts: str, output: str, seed: int, group_by: str | None, **options: Any) -> int:
    from ..catalog.saving import save_parts
    from ..catalog.split import split_catalog

    storage = api.storage_for(options)
    result = split_catalog(read_catalog(catalog, storage), parts, whole("--seed", seed), group_by)
    save_parts(result, storage.locate(output), storage.locate(catalog))
    for warning in result.warnings:
        Console(quiet=False).warn(warning)
    print(*split_lines(result.asked, result.label_counts), sep="\n")
    return 0


def _pair_strips(pairs: pa.Table, first: pa.Table, second: pa.Table, options: dict[str, Any]) -> Iterator[Strip]:
    """For each pair, the matching frames of one video above those of the other."""
    paths = {
        side: dict(zip(table["video_id"].to_pylist(), table["path"].to_pylist(), strict=True))
        for side, table in (("a", first), ("b", second))
    }
    for number, pair in enumerate(pairs.to_pylist(), 1):
        for side in "ab":
            title = f"pair {number}, {pair['seconds']:g} s: {pair[f'source_{side}']}"
            start = pair[f"start_{side}"]
            span = {"start": start, "end": start + pair["seconds"], "frames_per_video": _FRAMES_DRAWN}
            try:
                for clip in api.read_video(paths[side][pair[side]], **span, long_side=_THUMBNAIL_SIDE, **options):
                    yield strip_of(clip, title)
            except VidrayError as error:
                yield Strip(f"{title} cannot be shown: {error}", None, np.zeros(0), np.zeros(0), Pixels())

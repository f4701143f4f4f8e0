"""Clips as film strips: in a notebook, as a self-contained page, or as a PNG."""

import base64
import io
from collections.abc import Iterable, Iterator
from html import escape
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image, ImageDraw, ImageFont

from ..clip import Clip, as_thwc
from ..errors import UsageError
from ..plan.sampling import spread
from ..reading import Dataset
from ..redaction import without_secrets
from ..settings.rules import VIDEO_FACTS
from ..storage.location import Location
from .report import counted, info_lines

_SORTED_CLIPS_SHOWN = 24
_CLIPS_SHOWN, _FRAMES_SHOWN, _FAILURES_SHOWN = 8, 16, 20
_THUMBNAIL, _GAP = 112, 4
_DARK, _LIGHT, _PADDING = "#16181d", "#e8eaed", "#f5a623"
_STYLE = f"""<style>
.vidray {{font: 14px/1.4 system-ui, sans-serif; overflow-wrap: anywhere}}
.vidray pre {{white-space: pre-wrap}}
.vidray p {{margin: 14px 0 4px}}
.vidray .strip {{display: flex; flex-wrap: wrap; gap: {_GAP}px; padding: {_GAP}px; width: fit-content;
  background: {_DARK}; color: {_LIGHT}; font-size: 12px}}
.vidray figure {{margin: 0; text-align: center; border: 2px solid transparent}}
.vidray figure.padding {{border: 2px dashed {_PADDING}; color: {_PADDING}}}
.vidray img {{display: block; margin: auto}}
.vidray td, .vidray th {{text-align: left; padding: 2px 16px 2px 0; vertical-align: top}}
</style>"""


def clip_html(clip: Clip) -> str:
    return f'<div class="vidray">{_STYLE}{_strip_html(clip)}</div>'


def dataset_html(dataset: Dataset, sort_by: str | None = None) -> str:
    parts = [f"<pre>{escape(_summary(dataset))}</pre>", *map(_strip_html, _samples(dataset, sort_by))]
    troubled = dataset.videos.filter(pc.field("error").is_valid()).sort_by("status")
    if len(troubled):
        rows = troubled.select(["video_id", "status", "source", "error"])[:_FAILURES_SHOWN].to_pylist()
        cells = ("".join(f"<td>{escape(str(value))}</td>" for value in row.values()) for row in rows)
        parts.append(f"<p><b>{counted(len(troubled), 'video')} failed, had damage or gave no clip</b></p><table>")
        parts.append("<tr><th>Video</th><th>Status</th><th>Source</th><th>Cause</th></tr>")
        parts += [*(f"<tr>{row}</tr>" for row in cells), "</table>"]
    return f'<div class="vidray">{_STYLE}{"".join(parts)}</div>'


def write_preview(dataset: Dataset, target: Location, sort_by: str | None) -> None:
    if is_page(target):
        write_page(dataset_html(dataset, sort_by), target)
    elif target.uri.lower().endswith(".png"):
        _write(_encoded(_sheet(dataset, sort_by), "PNG"), target)
    else:
        raise UsageError(f"--output must end in .html or .png, not {target}")


def is_page(target: Location) -> bool:
    return target.uri.lower().endswith((".html", ".htm"))


def strips_html(strips: Iterable[tuple[Clip, str]]) -> str:
    """Each clip under its title."""
    return f'<div class="vidray">{_STYLE}{"".join(_strip_html(*strip) for strip in strips)}</div>'


def write_page(body: str, target: Location) -> None:
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    head = f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
    head += '<meta name="viewport" content="width=device-width"><title>vidray preview</title>'
    _write(f'<!doctype html><html lang="en">{head}<body>{body}</body></html>'.encode(), target)


def _write(data: bytes, target: Location) -> None:
    target.write(data, Location(target.storage, target.uri.rpartition("/")[0] or "/"))


def _summary(dataset: Dataset) -> str:
    manifest = dataset._reader.manifest
    lines = list(info_lines(str(dataset._reader.location), {**manifest, "complete": True}))
    return "\n".join(
        lines + [f"  selected  {counted(len(dataset), 'clip')}"] * (len(dataset) != manifest["totals"]["clips"])
    )


def _samples(dataset: Dataset, sort_by: str | None) -> list[Clip]:
    if not (count := len(dataset)):
        return []
    if not sort_by:
        return [dataset[index] for index in spread(count, min(count, _CLIPS_SHOWN))]
    order = np.argsort(_numbers(dataset, sort_by), kind="stable")
    return [dataset[index] for index in order[spread(count, min(count, _SORTED_CLIPS_SHOWN))]]


def _numbers(dataset: Dataset, name: str) -> np.ndarray:
    """One for each clip: a score, a model's number, or a fact of its video."""
    if name in VIDEO_FACTS:
        return np.asarray(dataset.videos[name].take(dataset.clips["video_id"]).to_numpy())
    clips = dataset.clips.flatten()
    columns = [f for f in clips.schema if f.name.startswith(("scores.", "fields.")) and pa.types.is_primitive(f.type)]
    known = {field.name.partition(".")[2]: field.name for field in columns}
    if name not in known:
        hint = "" if dataset.settings.get("scores") else "; the scores need a job with --scores"
        raise UsageError(f"--sort-by takes one of {', '.join([*known, *VIDEO_FACTS])}, not {name}{hint}")
    return np.asarray(clips[known[name]].to_numpy())


def _title(clip: Clip) -> str:
    numbers = (clip.scores or {}) | {name: value for name, value in clip.fields.items() if isinstance(value, Real)}
    texts = {name: value for name, value in clip.fields.items() if isinstance(value, str)}
    facts = {
        "shot": clip.shot_index,
        **{n: f"{v:.4g}" for n, v in numbers.items()},
        "label": clip.label,
        **clip.extra,
        **texts,
    }
    shown = (f"{name}: {str(without_secrets(value))[:200]}" for name, value in facts.items() if value is not None)
    return " \N{MIDDLE DOT} ".join([clip.source, f"clip {clip.clip_index}", *shown])


def _cells(clip: Clip) -> Iterator[tuple[Image.Image, str, bool]]:
    """Each shown frame as a viewer expects it, its caption, and whether it is padding."""
    if clip.frames is None:
        return
    settings = clip._settings
    frames = as_thwc(clip.frames, settings["layout"])
    for slot in spread(len(frames), min(len(frames), _FRAMES_SHOWN)).tolist():
        frame: Any = frames[slot] if isinstance(frames, np.ndarray) else frames[slot].get()
        levels = frame.astype(np.float32) * (settings["std"] or 1) + (settings["mean"] or 0)
        pixels = (levels * (255 if settings["normalize"] else 1)).round().clip(0, 255).astype(np.uint8)
        is_padding = clip.frame_numbers[slot] < 0
        mode = {"rgb": "RGB", "ycbcr": "YCbCr", "gray": "L"}[settings["color"]]
        image = Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), pixels.tobytes()).convert("RGB")
        if is_padding and not frame.any():
            image.paste("black", (0, 0, *image.size))
        scale = _THUMBNAIL / max(image.size)
        image = image.resize((max(round(image.width * scale), 1), max(round(image.height * scale), 1)))
        yield (
            image,
            "padding" if is_padding else f"#{clip.frame_numbers[slot]}  {clip.timestamps[slot]:.3f} s",
            is_padding,
        )


def _strip_html(clip: Clip, title: str | None = None) -> str:
    figures = (
        f'<figure class="{"padding" * bool(is_padding)}"><img alt="" src="data:image/jpeg;base64,'
        f'{base64.b64encode(_encoded(image, "JPEG")).decode()}"><figcaption>{caption}</figcaption></figure>'
        for image, caption, is_padding in _cells(clip)
    )
    return f'<p>{escape(title or _title(clip))}</p><div class="strip">{"".join(figures)}</div>'


def _sheet(dataset: Dataset, sort_by: str | None) -> Image.Image:
    font, line = ImageFont.load_default(13), 20
    strips = [(_title(clip), list(_cells(clip))) for clip in _samples(dataset, sort_by)]
    header, step = _summary(dataset).splitlines()[:2], _THUMBNAIL + _GAP
    width = max([len(cells) * step + _GAP for _, cells in strips] + [640])
    sheet = Image.new("RGB", (width, (len(header) + 1) * line + len(strips) * (_THUMBNAIL + 3 * line)), _DARK)
    draw, top = ImageDraw.Draw(sheet), _GAP
    for text in header:
        draw.text((_GAP, top), text.strip(), _LIGHT, font)
        top += line
    for title, cells in strips:
        draw.text((_GAP, top + _GAP), " ".join(title.split()), _LIGHT, font)
        top += line + _GAP
        for column, (image, caption, is_padding) in enumerate(cells):
            left = _GAP + column * step
            sheet.paste(image, (left, top))
            if is_padding:
                draw.rectangle((left, top, left + image.width - 1, top + image.height - 1), outline=_PADDING, width=2)
            draw.text((left, top + image.height + 2), caption, _PADDING if is_padding else _LIGHT, font)
        top += cells[0][0].height + line if cells else 0
    return sheet.crop((0, 0, width, top + _GAP))


def _encoded(image: Image.Image, file_format: str) -> bytes:
    file = io.BytesIO()
    image.save(file, file_format, quality=88)
    return file.getvalue()

"""A clip's frames as a strip of thumbnails. It lies below clip.py, since a clip shows itself so in a notebook."""

import base64
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np

from .settings import Pixels

THUMBNAIL_SIDE = 112
GAP = 4
DARK = "#16181d"
LIGHT = "#e8eaed"
PADDING_COLOUR = "#f5a623"
_FRAMES_SHOWN = 16
_IMAGE_MODES = {"rgb": "RGB", "ycbcr": "YCbCr", "gray": "L"}
_STYLE = f"""<style>
.vidray {{font: 14px/1.4 system-ui, sans-serif; overflow-wrap: anywhere}}
.vidray pre {{white-space: pre-wrap}}
.vidray p {{margin: 14px 0 4px}}
.vidray .strip {{display: flex; flex-wrap: wrap; gap: {GAP}px; padding: {GAP}px; width: fit-content;
  background: {DARK}; color: {LIGHT}; font-size: 12px}}
.vidray figure {{margin: 0; text-align: center; border: 2px solid transparent}}
.vidray figure.padding {{border: 2px dashed {PADDING_COLOUR}; color: {PADDING_COLOUR}}}
.vidray img {{display: block; margin: auto}}
.vidray td, .vidray th {{text-align: left; padding: 2px 16px 2px 0; vertical-align: top}}
</style>"""


class Thumbnail(NamedTuple):
    """One small picture of a strip, with the words under it."""

    image: Any  # Pillow's
    caption: str
    is_padding: bool


@dataclass(frozen=True)
class Strip:
    """A clip's frames, numbers and times, under a title."""

    title: str
    frames: Any  # [T, H, W, C], or None
    frame_numbers: np.ndarray
    timestamps: np.ndarray
    pixels: Pixels  # what the frames' values mean

    def thumbnails(self) -> Iterator[Thumbnail]:
        """Some of the frames, evenly spread, as a viewer expects them."""
        if self.frames is None:
            return
        last = len(self.frames) - 1
        for slot in (np.linspace(0, last, min(last + 1, _FRAMES_SHOWN)) + 0.5).astype(int).tolist():
            frame = self.frames[slot]
            is_padding = bool(self.frame_numbers[slot] < 0)
            image = self._image_of(frame)
            if is_padding and not frame.any():  # zeros are not black in every form
                image.paste("black", (0, 0, *image.size))
            caption = "padding" if is_padding else f"#{self.frame_numbers[slot]}  {self.timestamps[slot]:.3f} s"
            yield Thumbnail(image, caption, is_padding)

    def _image_of(self, frame: np.ndarray) -> Any:
        image = as_image(frame, self.pixels)
        width, height = image.size
        scale = THUMBNAIL_SIDE / max(width, height)
        return image.resize((max(round(width * scale), 1), max(round(height * scale), 1)))


def as_image(frame: np.ndarray, pixels: Pixels) -> Any:
    """A frame of [H, W, C] as Pillow's RGB image, whatever its Pixels options."""
    from PIL import Image  # so that `import vidray` does not wait for it

    if frame.dtype != np.uint8:
        values = frame.astype(np.float32) * (pixels.std or 1) + (pixels.mean or 0)
        frame = (values * (255 if pixels.normalize else 1)).round().clip(0, 255).astype(np.uint8)
    return Image.frombytes(_IMAGE_MODES[pixels.color], frame.shape[1::-1], frame.tobytes()).convert("RGB")


def strips_html(strips: Iterable[Strip], before: str = "", after: str = "") -> str:
    """Each strip under its title, between two further pieces of HTML."""
    return f'<div class="vidray">{_STYLE}{before}{"".join(map(_strip_html, strips))}{after}</div>'


def encoded(image: Any, file_format: str) -> bytes:
    file = io.BytesIO()
    image.save(file, file_format, quality=88)
    return file.getvalue()


def _strip_html(strip: Strip) -> str:
    figures = []
    for image, caption, is_padding in strip.thumbnails():
        style = "padding" if is_padding else ""
        source = f"data:image/jpeg;base64,{base64.b64encode(encoded(image, 'JPEG')).decode()}"
        figures.append(
            f'<figure class="{style}"><img alt="" src="{source}"><figcaption>{caption}</figcaption></figure>'
        )
    return f'<p>{escape(strip.title)}</p><div class="strip">{"".join(figures)}</div>'

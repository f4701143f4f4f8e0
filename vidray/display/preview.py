"""A dataset's preview: in a notebook, as a self-contained page, or as a PNG."""

from dataclasses import dataclass
from html import escape

import pyarrow as pa
from PIL import Image, ImageDraw, ImageFont

from ..errors import UsageError
from ..film_strip import DARK, GAP, LIGHT, PADDING_COLOUR, THUMBNAIL_SIDE, Strip, strips_html
from ..redaction import without_secrets
from ..storage.location import Location
from ..storage.seals import BLANK_SEAL, require_replaceable, sealed, sealed_png
from ..words import counted

_FAILURES_SHOWN = 20
_LINE_HEIGHT = 20
_LEAST_WIDTH = 640
_PAGE_HEAD = (
    '<!doctype html><html lang="en"><meta charset="utf-8">'
    '<meta http-equiv="Content-Security-Policy" '
    """content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">"""
    '<meta name="viewport" content="width=device-width"><title>vidray preview</title>'
)


@dataclass(frozen=True)
class Preview:
    """A summary, some film strips, and the videos that had trouble."""

    summary: list[str]
    strips: list[Strip]
    troubled: pa.Table  # the id, status, source and error of each video that has an error

    def html(self) -> str:
        summary = escape("\n".join(self.summary))
        return strips_html(self.strips, f"<pre>{summary}</pre>", self._troubled_html())

    def write(self, target: Location) -> None:
        if is_page(target):
            write_page(self.html(), target)
        elif target.uri.lower().endswith(".png"):
            require_replaceable(target)
            target.write_alone(sealed_png(self._sheet()))
        else:
            raise UsageError(f"--output must end in .html or .png, not {target}")

    def _troubled_html(self) -> str:
        if not len(self.troubled):
            return ""
        rows = ["<th>Video</th><th>Status</th><th>Source</th><th>Cause</th>"]
        for row in self.troubled[:_FAILURES_SHOWN].to_pylist():
            rows.append("".join(f"<td>{escape(without_secrets(str(cell)))}</td>" for cell in row.values()))
        heading = f"{counted(len(self.troubled), 'video')} failed, had damage or gave no clip"
        return f"<p><b>{heading}</b></p><table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"

    def _sheet(self) -> Image.Image:
        font = ImageFont.load_default(13)
        header = self.summary[:2]
        rows = [(strip.title, list(strip.thumbnails())) for strip in self.strips]
        step = THUMBNAIL_SIDE + GAP
        width = max([len(thumbnails) * step + GAP for _, thumbnails in rows] + [_LEAST_WIDTH])
        most_height = (len(header) + 1) * _LINE_HEIGHT + len(rows) * (THUMBNAIL_SIDE + 3 * _LINE_HEIGHT)
        sheet = Image.new("RGB", (width, most_height), DARK)
        draw = ImageDraw.Draw(sheet)

        top = GAP
        for line in header:
            draw.text((GAP, top), line.strip(), LIGHT, font)
            top += _LINE_HEIGHT
        for title, thumbnails in rows:
            draw.text((GAP, top + GAP), " ".join(title.split()), LIGHT, font)
            top += _LINE_HEIGHT + GAP
            for column, (image, caption, is_padding) in enumerate(thumbnails):
                left = GAP + column * step
                sheet.paste(image, (left, top))
                if is_padding:
                    frame = (left, top, left + image.width - 1, top + image.height - 1)
                    draw.rectangle(frame, outline=PADDING_COLOUR, width=2)
                draw.text((left, top + image.height + 2), caption, PADDING_COLOUR if is_padding else LIGHT, font)
            if thumbnails:
                top += thumbnails[0].image.height + _LINE_HEIGHT
        return sheet.crop((0, 0, width, top + GAP))


def is_page(target: Location) -> bool:
    return target.uri.lower().endswith((".html", ".htm"))


def write_page(body: str, target: Location) -> None:
    require_replaceable(target)
    target.write_alone(sealed(f"{_PAGE_HEAD}<body>{body}</body><!-- {BLANK_SEAL.decode()} --></html>".encode()))

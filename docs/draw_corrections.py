"""Draw docs/corrections.png: a generated picture for each correction, as it is coded and as vidray gives it."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import vidray

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS.parent / "tests"))  # its generators write the videos

from support import pictures, videos  # noqa: E402

WIDTH = 256
HEIGHT = 192
GAP = 8
CAPTION_HEIGHT = 22


def landscape(sun_x: int = 150) -> np.ndarray:
    sky = np.linspace((40, 90, 170), (170, 150, 130), HEIGHT)[:, None].repeat(WIDTH, 1)
    image = Image.fromarray(sky.astype(np.uint8))
    draw = ImageDraw.Draw(image)
    draw.ellipse((sun_x, 24, sun_x + 56, 80), (255, 220, 90))
    draw.ellipse((-80, 130, 340, 330), (40, 140, 50))
    draw.rectangle((40, 104, 104, 156), (200, 36, 36))
    draw.polygon([(32, 104), (72, 72), (112, 104)], (70, 50, 40))
    return np.array(image)


def hdr_video(folder: Path) -> Path:
    nits = 203 * (landscape() / 255) ** 2.4 @ pictures.BT709_TO_BT2020.T
    return Path(pictures.write_hdr(folder / "hdr.mp4", pictures.pq_signal(nits), "pq"))


def interlaced_video(folder: Path) -> Path:
    def woven(number: int) -> np.ndarray:
        picture = landscape(110 + 40 * number)
        picture[1::2] = landscape(130 + 40 * number)[1::2]
        return picture

    path = folder / "interlaced.ts"
    return Path(videos.encode(path, "libx264", 3, (WIDTH, HEIGHT), "yuv422p", "interlaced=1:tff=1", draw=woven))


def transparent_picture(folder: Path) -> Path:
    rows, columns = np.ogrid[:HEIGHT, :WIDTH]
    opacity = np.clip(5 * (100 - np.hypot(rows - HEIGHT / 2, columns - WIDTH / 2)), 0, 255)
    colours = np.where(opacity[..., None] > 0, landscape(), (255, 0, 255))
    Image.fromarray(np.dstack([colours, opacity]).astype(np.uint8)).save(folder / "transparent.png")
    return folder / "transparent.png"


def frame_of(path: Path, number: int, **options: Any) -> Image.Image:
    (clip,) = vidray.read_video(path, frame_numbers=[number], size="source", device="cpu", **options)
    return Image.fromarray(clip.frames[0])


def main() -> None:
    columns = [
        (hdr_video, 0, "hdr", "keep", "tone-mapped"),
        (interlaced_video, 1, "deinterlace", "off", "deinterlaced"),
        (transparent_picture, 0, "alpha", "ignore", "blended over black"),
    ]
    sheet = Image.new("RGB", (GAP + len(columns) * (WIDTH + GAP), GAP + 2 * (HEIGHT + CAPTION_HEIGHT)), "white")
    draw = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(14)
    with tempfile.TemporaryDirectory() as folder:
        for index, (write, number, option, as_coded, result) in enumerate(columns):
            path = write(Path(folder))
            left = GAP + index * (WIDTH + GAP)
            before = (f"--{option} {as_coded}", frame_of(path, number, **{option: as_coded}))
            after = (f"default: {result}", frame_of(path, number))
            for row, (caption, image) in enumerate((before, after)):
                top = row * (HEIGHT + CAPTION_HEIGHT)
                draw.text((left, top + 4), caption, "black", font)
                sheet.paste(image, (left, top + CAPTION_HEIGHT))
    sheet.save(DOCS / "corrections.png", optimize=True)


if __name__ == "__main__":
    main()

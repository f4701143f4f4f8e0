"""Measure `find_duplicates`: on edited copies of real footage, or on very many made-up fingerprints.

    python -m benchmarks.duplicates --footage a.mp4 b.mp4 c.mp4
    python -m benchmarks.duplicates --videos 100000

The first needs the `ffmpeg` command. Each file of `--footage` must be other footage, and at least 5 s long.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from collections import Counter
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image, ImageDraw, ImageFont

import vidray
from vidray.catalog.hashes import PICTURE_SIDE, STEP_SECONDS, Fingerprinter

_SCENE_SECONDS = 5
_EXCERPT = (1.37, 3)  # its start and length
_LEAD_IN_SECONDS = 2.2
_TITLED_VIDEOS = 24
_FILTERS = {
    "240p": "scale=-2:240",
    "other rate": "fps=15",
    "brighter": "eq=brightness=0.06",
    "bars": "pad=iw:ih*1.4:0:(oh-ih)/2,scale=640:480",
    "logo": "drawbox=iw*0.85:ih*0.05:iw*0.1:ih*0.1:red:fill",
    "mirrored": "hflip",
}


class Copy(NamedTuple):
    scene: int
    edit: str
    shift: float  # by which its times are later than the scene's


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--footage", type=Path, nargs="+")
    parser.add_argument("--videos", type=int, default=10_000)
    arguments = parser.parse_args()
    if not arguments.footage:
        measure_scale(arguments.videos)
        return
    with tempfile.TemporaryDirectory() as folder:
        copies = make_copies(arguments.footage, Path(folder))
        make_lookalikes(Path(folder))
        report_accuracy(vidray.find_duplicates(vidray.probe(folder, fingerprints=True)), copies)


def ffmpeg(*arguments: object) -> None:
    encoding = ["-an", "-preset", "ultrafast", "-pix_fmt", "yuv420p"]
    *first, output = map(str, arguments)
    subprocess.run(["ffmpeg", "-v", "error", *first, *([] if "copy" in first else encoding), output], check=True)


def make_copies(footage: list[Path], folder: Path) -> dict[str, Copy]:
    """Each film is cut into scenes, which must not match each other, and each scene is copied in every way."""
    copies = {}
    lengths = vidray.probe(footage)["duration_seconds"].to_pylist()
    starts = [
        (film, part)
        for film, seconds in zip(footage, lengths, strict=True)
        for part in range(int(seconds // _SCENE_SECONDS))
    ]
    for scene, (film, part) in enumerate(starts):
        paths = {
            edit: folder / f"{scene} {edit}.mp4" for edit in ("original", "low quality", "turned", "excerpt", *_FILTERS)
        }
        original = paths["original"]
        # After the input, -ss decodes up to the start. A seek can land on a keyframe that gives no whole picture.
        span = ("-ss", part * _SCENE_SECONDS, "-t", _SCENE_SECONDS)
        ffmpeg("-i", film, *span, "-vf", "scale=640:-2", "-crf", 18, original)
        ffmpeg("-i", original, "-crf", 38, paths["low quality"])
        ffmpeg("-i", original, "-c", "copy", "-metadata:s:v", "rotate=90", paths["turned"])
        for edit, chain in _FILTERS.items():
            ffmpeg("-i", original, "-vf", chain, paths[edit])
        other = f"life=s=32x18:r=25:seed={scene}:ratio=0.4,scale=640:360,setsar=1,trim=0:{_LEAD_IN_SECONDS},split[a][c]"
        excerpt = f"[0]trim={_EXCERPT[0]}:{sum(_EXCERPT)},setpts=PTS-STARTPTS,fps=25,scale=640:360,setsar=1[b]"
        ffmpeg("-i", original, "-filter_complex", f"{other};{excerpt};[a][b][c]concat=3", paths["excerpt"])
        for edit, path in paths.items():
            copies[str(path)] = Copy(scene, edit, _LEAD_IN_SECONDS - _EXCERPT[0] if edit == "excerpt" else 0)
    return copies


def make_lookalikes(folder: Path) -> None:
    """Slides of one template, fades, and videos with one title card. None is another's copy."""
    words = np.random.default_rng(0)
    for number in range(_TITLED_VIDEOS):
        slide = Image.new("RGB", (320, 180), "white")
        draw = ImageDraw.Draw(slide)
        draw.rectangle((0, 0, 320, 30), "navy")
        for line in range(5):
            text = "".join(words.choice(list("abcdefghilmnorstu   "), words.integers(10, 40)))
            draw.text((16, 44 + 24 * line), text, "black", ImageFont.load_default(14))
        slide.save(folder / "slide.png")
        if number < _TITLED_VIDEOS // 3:
            ffmpeg(
                "-loop", 1, "-t", 4, "-i", folder / "slide.png", "-vf", "fade=in:0:25", folder / f"slide {number}.mp4"
            )
        title = "testsrc2=s=320x180:r=25:d=2.5[a]"
        own = f"life=s=32x18:r=25:seed={1000 + number}:ratio=0.4,scale=320:180,setsar=1,trim=0:4,fade=out:75:25[b]"
        ffmpeg("-filter_complex", f"{title};{own};[a][b]concat", folder / f"titled {number}.mp4")
    (folder / "slide.png").unlink()


def report_accuracy(pairs: pa.Table, copies: dict[str, Copy]) -> None:
    true = {pair for pair in combinations(sorted(copies), 2) if copies[pair[0]].scene == copies[pair[1]].scene}
    found = set()
    false = []
    for row in pairs.to_pylist():
        pair = row["source_a"], row["source_b"]
        if pair not in true:
            false.append(pair)
            continue
        first, second = (copies[path] for path in pair)
        start = _EXCERPT[0] if "excerpt" in (first.edit, second.edit) else 0  # in the scene
        if max(abs(row["start_a"] - first.shift - start), abs(row["start_b"] - second.shift - start)) <= 0.5:
            found.add(pair)
    with_original = {pair for pair in true if "original" in (copies[pair[0]].edit, copies[pair[1]].edit)}
    print(
        f"A copy and its original: {len(found & with_original)} of {len(with_original)} found, with starts within 0.5 s"
    )
    print(f"Any two copies of a scene: {len(found)} of {len(true)}")
    print("Missed, by edit:", dict(Counter(copies[path].edit for pair in true - found for path in pair).most_common()))
    print(
        f"False: {len(false)} of {len(pairs)} reported", [tuple(Path(path).name for path in pair) for pair in false[:5]]
    )


def measure_scale(videos: int) -> None:
    """Videos of 10 s. Each drifts away from one of 2,000 layouts, so near misses are common, as in real sets."""
    draw = np.random.default_rng(0)
    steps = int(10 / STEP_SECONDS) - 1
    slopes = np.cumsum(np.cumsum(draw.normal(size=(2000, PICTURE_SIDE, PICTURE_SIDE)), axis=1), axis=2)
    layouts = np.array([hash_of(slope) for slope in slopes])
    fingerprints = []
    for layout in layouts[(len(layouts) * draw.random(videos) ** 2).astype(int)]:
        chances = np.vstack([(0.2, 0.3), np.full((steps - 1, 2), (0.03, 0.15))])  # of a bit, in each kind of hash
        flips = draw.random((steps, 2, 256), np.float32) < chances[..., None]
        fingerprints.append((layout ^ np.packbits(np.logical_xor.accumulate(flips), axis=2)).tobytes())
    planted = videos // 100
    for number in range(planted):
        noise = np.packbits(draw.random(steps * 2 * 256) < 0.08)
        fingerprints[-1 - number] = (np.frombuffer(fingerprints[number], np.uint8) ^ noise).tobytes()
    fingerprints[planted : planted + 1000] = [fingerprints[planted]] * 1000

    names = list(map(str, range(videos)))
    constants = {"fingerprint_start": 0.0, "rotation": 0, "file_size": 1, "duration_seconds": 10.0}
    columns = {
        "video_id": range(videos),
        "source": names,
        "entry_key": names,
        "file_hash": names,
        "fingerprint": fingerprints,
    }
    catalog = pa.table(columns | {name: pa.repeat(value, videos) for name, value in constants.items()})
    began = time.monotonic()
    pairs = vidray.find_duplicates(catalog)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{videos:,} videos: {time.monotonic() - began:.1f} s, {gigabytes:.1f} GB")
    print(f"{len(pairs):,} pairs; {planted + 1000 * 999 // 2:,} were planted, most by a thousand copies of one video")


def hash_of(picture: np.ndarray) -> np.ndarray:
    fingerprinter = Fingerprinter()
    fingerprinter.add(np.interp(picture, (picture.min(), picture.max()), (64, 255)).astype(np.uint8)[None])
    return np.frombuffer(fingerprinter.finish(), np.uint8)[:32]


if __name__ == "__main__":
    main()

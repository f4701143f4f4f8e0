"""An export from its checks to its lists. Each file appears whole, so a stopped export goes on with those it lacks."""

import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import xxhash
from tqdm import tqdm

from ...errors import UsageError
from ...format.shards.framing import plain_json
from ...format.tables import ClipRow, rows_of
from ...machine import usable_cores
from ..arguments import whole
from ..view import View
from .captions import Captions
from .folder import LISTS, VIDEOS, ExportFolder, caption_name
from .media import media_of

_ROWS_AT_ONCE = 1024
_CRF_MOST = 51


def export(view: View, target: Any, caption: str | None, crf: int, overwrite: bool) -> None:
    """Whatever can be refused is refused before anything is written."""
    if not isinstance(target, str | os.PathLike) or not os.fspath(target):
        raise UsageError("the export's folder must be a path or URI")
    if whole("crf", crf) > _CRF_MOST:
        raise UsageError(f"crf takes a whole number from 0 to {_CRF_MOST}, not {crf}")
    if not view.loader.wants("frames"):
        raise UsageError(f"{view.reader.location} has no frames to export")
    captions = Captions(view, caption)
    names = [_checked_name(view, row) for row in _rows(view, ["video_id", "clip_index", "num_real_frames"])]
    if len(set(names)) < len(names):
        raise UsageError("these clips cannot be exported, since one of them is there twice")

    folder = ExportFolder(view.reader.location.storage.locate(target))
    purpose = {
        "dataset": view.reader.identity,
        "clips": xxhash.xxh3_64_hexdigest(" ".join(names).encode()),
        "sound": view.loader.wants("audio"),
        "caption": captions.column,
        "crf": int(crf),
    }
    texts = _texts(view, captions, folder)
    present = folder.take_up(purpose, names, texts, overwrite)

    def write(name: str, row: ClipRow) -> None:
        if caption_name(name) in texts and caption_name(name) not in present:
            folder.write(caption_name(name), texts[caption_name(name)])
        if name not in present:
            folder.write(name, media_of(view.loader, row, crf))

    threads = ThreadPoolExecutor(usable_cores() + 1)
    try:
        with tqdm(total=len(names), unit="clip", disable=None, leave=False) as bar:
            for rows in _row_groups(view):
                for _ in threads.map(write, map(_name_of, rows), rows):
                    bar.update()
    finally:
        threads.shutdown(cancel_futures=True)
    for name in LISTS:
        folder.write(name, texts[name])
    folder.finish()


def _texts(view: View, captions: Captions, folder: ExportFolder) -> dict[str, bytes]:
    """The captions and the lists, by their files' names."""
    texts = {}
    metadata = []
    for_trainers = []
    for row in _rows(view):
        name = _name_of(row)
        caption = captions.of(row)
        if caption is not None:
            texts[caption_name(name)] = caption.encode()
        text = caption or ""
        path = str(folder.location / name)
        metadata.append({"file_name": name, "caption": text, "label": row["label"], **captions.plain_columns(row)})
        for_trainers.append({"video": path, "video_path": path, "caption": text, "prompt": text})
    return texts | {"trainer.jsonl": _json_lines(for_trainers), "metadata.jsonl": _json_lines(metadata)}


def _json_lines(rows: list[dict[str, Any]]) -> bytes:
    """In ASCII, since some trainers open them in the machine's own encoding."""
    return "".join(json.dumps(plain_json(row), default=str) + "\n" for row in rows).encode()


def _name_of(row: ClipRow) -> str:
    extension = ".png" if row["num_real_frames"] == 1 else ".mp4"
    return f"{VIDEOS}/{row['video_id']}-{row['clip_index']}{extension}"


def _checked_name(view: View, row: ClipRow) -> str:
    lengths = dict(zip(view.loader.pixels.layout, view.reader.clip_shape(row), strict=True))
    if row["num_real_frames"] > 1 and (lengths["W"] % 2 or lengths["H"] % 2):
        raise UsageError(
            f"clip {row['clip_index']} of video {row['video_id']} is {lengths['W']}x{lengths['H']}, and an MP4 "
            "in 4:2:0 needs even sides; make the dataset with an even --size, --crop or --buckets, or with "
            "--max-pixels and --size-multiple 2"
        )
    return _name_of(row)


def _rows(view: View, columns: list[str] | None = None) -> Iterator[ClipRow]:
    for rows in _row_groups(view, columns and [*columns, view.reader.format.shape_column]):
        yield from rows


def _row_groups(view: View, columns: list[str] | None = None) -> Iterator[list[ClipRow]]:
    for table in view.tables(columns):
        yield from map(rows_of, table.to_batches(_ROWS_AT_ONCE))

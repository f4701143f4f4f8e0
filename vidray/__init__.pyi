# `make docs` writes this file from the options' declarations.

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from os import PathLike
from typing import IO, Any, Literal

import pyarrow

from .inputs.table import InputNames
from .ray_backend.blocks import RayDataset
from .version import __version__ as __version__
from .clip import Batch as Batch
from .clip import Clip as Clip
from .reading.dataset import Dataset as Dataset
from .errors import DatasetError as DatasetError
from .errors import JobError as JobError
from .loader.loader import Loader as Loader
from .plan.augment import RandomCrop as RandomCrop
from .plan.augment import RandomFlip as RandomFlip
from .plan.augment import RandomResizedCrop as RandomResizedCrop
from .clip import Shot as Shot
from .plan.augment import ThreeCrop as ThreeCrop
from .errors import UsageError as UsageError
from .open_video import Video as Video
from .errors import VideoError as VideoError
from .errors import VidrayError as VidrayError

__all__: list[str]

def find_duplicates(
    catalog: Any,
    against: Any = None,
    *,
    storage_option: Mapping[str, Any] | Sequence[str] | str | None = None,
) -> pyarrow.Table:
    """A row for each pair of entries that share footage, with where it starts in each, and its length.

    Args:
        catalog: From `probe` with fingerprints: a table, a DataFrame or a Parquet file's name.
        against: Another such catalog. Each pair then has one entry of each.
        storage_option: (KEY=VALUE) Option for fsspec.
    """

def find_shots(
    path: str | PathLike[str] | bytes | IO[bytes],
    *,
    start: float | None = None,
    end: float | None = None,
    range_unit: Literal['seconds', 'frames'] = 'seconds',
    include_preceding_frame: bool = False,
    frame_folders: float | Fraction | str | None = None,
    device: Literal['auto', 'gpu', 'cpu'] = 'auto',
    nvdec: Literal['auto', 'library'] = 'auto',
    scan: Literal['auto', 'full'] = 'auto',
    storage_option: Mapping[str, Any] | Sequence[str] | str | None = None,
) -> list[Shot]:
    """The shots of a video. The blended frames of a dissolve or fade belong to none.

    Args:
        path: The video's path or URI.
        start: Look only from here on, in seconds or as `range_unit` says.
        end: Look only up to here.
        range_unit: (seconds|frames) Unit of a list's start and end.
        include_preceding_frame: Add the frame that is on display at a range's start.
        frame_folders: (F) Take each folder of images as a video at this rate.
        device: (auto|gpu|cpu) Where to decode and resize.
        nvdec: (auto|library) Library: use PyNvVideoCodec also where the driver could be fed directly.
        scan: (auto|full) Full: read every packet's headers, even where an MP4's tables would do.
        storage_option: (KEY=VALUE) Option for fsspec.
    """

def materialize(
    inputs: InputNames,
    output: str | PathLike[str],
    *,
    root: str | PathLike[str] | None = None,
    path_template: str | None = None,
    column: Mapping[str, Any] | Sequence[str] | str | None = None,
    header: Sequence[str] | str | None = None,
    where: Sequence[str] | str | None = None,
    captions: bool = False,
    subtitles: str | None = None,
    label_from_folder: bool = False,
    classes: str | PathLike[str] | Sequence[str | int] | None = None,
    images: bool = False,
    frame_folders: float | Fraction | str | None = None,
    sequence_length: int = 16,
    stride: int = 1,
    fps: float | Fraction | str | None = None,
    step: int | None = None,
    clips_per_video: int | None = None,
    seed: int | None = None,
    frames_per_video: int | None = None,
    pad: Literal['zeros', 'edge', 'reflect', 'loop', 'drop'] = 'zeros',
    max_frames: int | None = None,
    min_frames: int = 1,
    frame_multiple: int | tuple[int, int] | str | None = None,
    overflow: Literal['split', 'first', 'spread'] | None = None,
    processor: Any | None = None,
    range_unit: Literal['seconds', 'frames'] = 'seconds',
    include_preceding_frame: bool = False,
    split_shots: bool = False,
    size: int | tuple[int, int] | str = (224, 224),
    fit: Literal['stretch', 'crop', 'pad'] = 'stretch',
    short_side: int | None = None,
    long_side: int | None = None,
    max_size: int | None = None,
    max_pixels: int | None = None,
    size_multiple: int = 1,
    buckets: Sequence[int | tuple[int, int] | str] | str | None = None,
    trim_bars: bool = False,
    crop: int | tuple[int, int] | str | None = None,
    roi: Sequence[float] | str | None = None,
    interpolation: Literal['linear', 'cubic', 'lanczos', 'nearest'] = 'linear',
    antialias: bool = True,
    color: Literal['rgb', 'ycbcr', 'gray'] = 'rgb',
    dtype: Literal['uint8', 'float16', 'float32'] = 'uint8',
    normalize: bool = False,
    mean: float | Sequence[float] | str | None = None,
    std: float | Sequence[float] | str | None = None,
    layout: Literal['THWC', 'TCHW', 'CTHW'] = 'THWC',
    hdr: Literal['tonemap', 'keep'] = 'tonemap',
    deinterlace: Literal['auto', 'on', 'off'] = 'auto',
    alpha: Literal['black', 'white', 'ignore'] = 'black',
    untagged: Literal['bt601', 'bt709', 'by-size'] = 'bt601',
    scores: bool = False,
    keep: Sequence[str] | str | None = None,
    audio: int | None = None,
    audio_channels: int = 1,
    frames: bool = True,
    model: type | str | None = None,
    model_option: Mapping[str, Any] | Sequence[str] | str | None = None,
    compress: Literal['jpeg', 'h264'] | None = None,
    quality: int = 90,
    crf: int = 18,
    batch_size: int = 8,
    pad_last_batch: bool = True,
    shard_size: int | str = 512000000,
    format: Literal['safetensors', 'webdataset'] = 'safetensors',
    device: Literal['auto', 'gpu', 'cpu'] = 'auto',
    address: str | None = None,
    actors: int | None = None,
    max_failures: int | None = None,
    overwrite: bool = False,
    update: bool = False,
    redo: bool = False,
    restore: bool = False,
    retry_failed: bool = False,
    dry_run: bool = False,
    storage_option: Mapping[str, Any] | Sequence[str] | str | None = None,
    quiet: bool = False,
    verbose: bool = False,
    nvdec: Literal['auto', 'library'] = 'auto',
    cpu_decoders: int | None = None,
    scan: Literal['auto', 'full'] = 'auto',
    video_timeout: float = 300.0,
) -> Dataset:
    """Write the inputs' clips to a dataset, or finish the job that is there, and open it.

    The keywords are the flags of `vidray run`. With `dry_run=True` nothing is written, and None is returned.

    Args:
        inputs: A video, a folder, a glob, a list's file, a table or a dataset, or several of them.
        output: The dataset's folder, as a path or URI.
        root: (URI) Where a list's relative paths start.
        path_template: (T) Make each path from the list's columns.
        column: (ROLE=NAME) Give column NAME a role: path, label, start, end, duration, timestamps, frame_numbers.
        header: (A,B,C) Names for a list without a header.
        where: ('NAME>=X') Take only the rows that pass.
        captions: Put the text of NAME.txt, beside each video, in extra.caption.
        subtitles: (LANG) Make an entry of each cue in NAME.LANG.srt or .vtt, beside each video.
        label_from_folder: Label each video with the name of its folder.
        classes: (FILE) Class names, one a line, in the order of ids.
        images: Take JPEG, PNG and WebP files as videos of one frame.
        frame_folders: (F) Take each folder of images as a video at this rate.
        sequence_length: (N) Frames in a clip.
        stride: (N) Distance between a clip's frames.
        fps: (F) Take F frames for each second of video.
        step: (N) Frames from one clip's start to the next (else length x stride).
        clips_per_video: (N) Take N clips from each video, evenly spread.
        seed: (S) Place those N clips at random, from this seed.
        frames_per_video: (N) Take one clip of N frames, evenly spread.
        pad: (zeros|edge|reflect|loop|drop) What fills a clip that runs past the end.
        max_frames: (N) Clips as long as the video allows, up to N frames, unpadded.
        min_frames: (N) With --max-frames, the shortest clip.
        frame_multiple: (K+R) With --max-frames, allow only lengths of K*i + R.
        overflow: (split|first|spread) What --max-frames makes of a longer video.
        processor: (NAME) Take one clip, of the frames and at the size that this Hugging Face processor wants.
        range_unit: (seconds|frames) Unit of a list's start and end.
        include_preceding_frame: Add the frame that is on display at a range's start.
        split_shots: Sample each shot on its own, so that no clip crosses a cut.
        size: (WxH) Output size; one number for a square; or source.
        fit: (stretch|crop|pad) How a frame of another aspect meets the output size.
        short_side: (N) Keep the aspect and give the short side N pixels.
        long_side: (N) Keep the aspect and give the long side N pixels.
        max_size: (N) With either of those, the most for the long side.
        max_pixels: (N) Keep the aspect, and shrink to at most N pixels a frame.
        size_multiple: (N) With --max-pixels, round each side down to a multiple of N.
        buckets: (WxH,...) The size with the nearest aspect; --fit then defaults to crop.
        trim_bars: Cut off black bars that last through the video.
        crop: (WxH) Cut out the centre, after resizing.
        roi: (X,Y,W,H) Cut out this region, in fractions of the frame, before resizing.
        interpolation: (linear|cubic|lanczos|nearest) Resize filter.
        antialias: With False, do not widen the filter when shrinking.
        color: (rgb|ycbcr|gray) Colour space of the output.
        dtype: (uint8|float16|float32) Type of the output.
        normalize: Give values from 0 to 1, not 0 to 255.
        mean: (R,G,B) Subtract this from each value.
        std: (R,G,B) Divide each value by this, after --mean.
        layout: (THWC|TCHW|CTHW) Order of a clip's axes.
        hdr: (tonemap|keep) Bring HDR and wide colours to BT.709 SDR, or keep the coded values.
        deinterlace: (auto|on|off) Show one moment in frames flagged as interlaced, in all, or in none.
        alpha: (black|white|ignore) What shows through a transparent pixel.
        untagged: (bt601|bt709|by-size) Colour matrix of a video that names none.
        scores: Measure each clip's brightness, sharpness and motion.
        keep: ('NAME>=X') Keep only the clips that pass.
        audio: (RATE) Add each clip's sound, at this rate.
        audio_channels: (N) Channels of the sound: 1 or 2.
        frames: With False, leave the frames out.
        model: (MODULE:CLASS) Run this class on the clips.
        model_option: (KEY=VALUE) Passed to the class.
        compress: (jpeg|h264) Store each frame as a JPEG, or each clip as an MP4.
        quality: (N) Quality of --compress jpeg, from 1 to 100.
        crf: (N) Quality of --compress h264, from 0 (best) to 51.
        batch_size: (N) Clips in a stored batch, or in a model's call.
        pad_last_batch: With False, do not fill up short batches.
        shard_size: (BYTES) Target size of a shard.
        format: (safetensors|webdataset) File format of the shards.
        device: (auto|gpu|cpu) Where to decode and resize.
        address: (ADDRESS) Ray cluster to join (else a local Ray).
        actors: (N) Number of actors (else chosen from the GPUs and cores).
        max_failures: (N) Stop once more than N videos have failed.
        overwrite: Replace the dataset or unfinished job that is in the output.
        update: Add new inputs to a finished dataset, and correct changed ones.
        redo: Update, and decode the given entries again, changed or not.
        restore: Let the given entries back in if they were removed; updates or overwrites.
        retry_failed: Decode the videos that failed again.
        dry_run: Probe some inputs, print what to expect, and write nothing.
        storage_option: (KEY=VALUE) Option for fsspec.
        quiet: Print only warnings and errors.
        verbose: Also print how long each stage of the work took.
        nvdec: (auto|library) Library: use PyNvVideoCodec also where the driver could be fed directly.
        cpu_decoders: (N) Cores per GPU that help NVDEC (else up to 6 an actor); 0 for none.
        scan: (auto|full) Full: read every packet's headers, even where an MP4's tables would do.
        video_timeout: (S) Fail a video that makes no progress for S seconds.
    """

def open(
    uri: str | PathLike[str],
    fields: str | Sequence[str] | None = None,
    *,
    storage_option: Mapping[str, Any] | Sequence[str] | str | None = None,
) -> Dataset:
    """Open a finished dataset. No tensor is read until it is asked for.

    Args:
        uri: The dataset's folder.
        fields: Read only these of a clip's fields, such as "frames", "audio" or a model's output.
        storage_option: (KEY=VALUE) Option for fsspec.
    """

def probe(
    inputs: InputNames,
    fingerprints: bool = False,
    *,
    root: str | PathLike[str] | None = None,
    path_template: str | None = None,
    column: Mapping[str, Any] | Sequence[str] | str | None = None,
    header: Sequence[str] | str | None = None,
    where: Sequence[str] | str | None = None,
    captions: bool = False,
    subtitles: str | None = None,
    label_from_folder: bool = False,
    classes: str | PathLike[str] | Sequence[str | int] | None = None,
    images: bool = False,
    frame_folders: float | Fraction | str | None = None,
    hdr: Literal['tonemap', 'keep'] = 'tonemap',
    deinterlace: Literal['auto', 'on', 'off'] = 'auto',
    alpha: Literal['black', 'white', 'ignore'] = 'black',
    untagged: Literal['bt601', 'bt709', 'by-size'] = 'bt601',
    range_unit: Literal['seconds', 'frames'] = 'seconds',
    device: Literal['auto', 'gpu', 'cpu'] = 'auto',
    nvdec: Literal['auto', 'library'] = 'auto',
    address: str | None = None,
    actors: int | None = None,
    scan: Literal['auto', 'full'] = 'auto',
    video_timeout: float = 300.0,
    storage_option: Mapping[str, Any] | Sequence[str] | str | None = None,
    quiet: bool = False,
) -> pyarrow.Table:
    """A catalog of the inputs: a row of facts for each entry. Filtered or not, it is a list for a job or a loader.

    Args:
        inputs: A video, a folder, a glob, an archive, a list's file or a table, or several of them.
        fingerprints: Also decode each video, and add the hashes that `find_duplicates` needs.
        root: (URI) Where a list's relative paths start.
        path_template: (T) Make each path from the list's columns.
        column: (ROLE=NAME) Give column NAME a role: path, label, start, end, duration, timestamps, frame_numbers.
        header: (A,B,C) Names for a list without a header.
        where: ('NAME>=X') Take only the rows that pass.
        captions: Put the text of NAME.txt, beside each video, in extra.caption.
        subtitles: (LANG) Make an entry of each cue in NAME.LANG.srt or .vtt, beside each video.
        label_from_folder: Label each video with the name of its folder.
        classes: (FILE) Class names, one a line, in the order of ids.
        images: Take JPEG, PNG and WebP files as videos of one frame.
        frame_folders: (F) Take each folder of images as a video at this rate.
        hdr: (tonemap|keep) Bring HDR and wide colours to BT.709 SDR, or keep the coded values.
        deinterlace: (auto|on|off) Show one moment in frames flagged as interlaced, in all, or in none.
        alpha: (black|white|ignore) What shows through a transparent pixel.
        untagged: (bt601|bt709|by-size) Colour matrix of a video that names none.
        range_unit: (seconds|frames) Unit of a list's start and end.
        device: (auto|gpu|cpu) Where to decode and resize.
        nvdec: (auto|library) Library: use PyNvVideoCodec also where the driver could be fed directly.
        address: (ADDRESS) Ray cluster to join (else a local Ray).
        actors: (N) Number of actors (else chosen from the GPUs and cores).
        scan: (auto|full) Full: read every packet's headers, even where an MP4's tables would do.
        video_timeout: (S) Fail a video that makes no progress for S seconds.
        storage_option: (KEY=VALUE) Option for fsspec.
        quiet: Print only warnings and errors.
    """

def read_clips(
    inputs: InputNames,
    *,
    root: str | PathLike[str] | None = None,
    path_template: str | None = None,
    column: Mapping[str, Any] | Sequence[str] | str | None = None,
    header: Sequence[str] | str | None = None,
    where: Sequence[str] | str | None = None,
    captions: bool = False,
    subtitles: str | None = None,
    label_from_folder: bool = False,
    classes: str | PathLike[str] | Sequence[str | int] | None = None,
    images: bool = False,
    frame_folders: float | Fraction | str | None = None,
    sequence_length: int = 16,
    stride: int = 1,
    fps: float | Fraction | str | None = None,
    step: int | None = None,
    clips_per_video: int | None = None,
    seed: int | None = None,
    frames_per_video: int | None = None,
    pad: Literal['zeros', 'edge', 'reflect', 'loop', 'drop'] = 'zeros',
    max_frames: int | None = None,
    min_frames: int = 1,
    frame_multiple: int | tuple[int, int] | str | None = None,
    overflow: Literal['split', 'first', 'spread'] | None = None,
    processor: Any | None = None,
    range_unit: Literal['seconds', 'frames'] = 'seconds',
    include_preceding_frame: bool = False,
    split_shots: bool = False,
    size: int | tuple[int, int] | str = (224, 224),
    fit: Literal['stretch', 'crop', 'pad'] = 'stretch',
    short_side: int | None = None,
    long_side: int | None = None,
    max_size: int | None = None,
    max_pixels: int | None = None,
    size_multiple: int = 1,
    buckets: Sequence[int | tuple[int, int] | str] | str | None = None,
    trim_bars: bool = False,
    crop: int | tuple[int, int] | str | None = None,
    roi: Sequence[float] | str | None = None,
    interpolation: Literal['linear', 'cubic', 'lanczos', 'nearest'] = 'linear',
    antialias: bool = True,
    color: Literal['rgb', 'ycbcr', 'gray'] = 'rgb',
    dtype: Literal['uint8', 'float16', 'float32'] = 'uint8',
    normalize: bool = False,
    mean: float | Sequence[float] | str | None = None,
    std: float | Sequence[float] | str | None = None,
    layout: Literal['THWC', 'TCHW', 'CTHW'] = 'THWC',
    hdr: Literal['tonemap', 'keep'] = 'tonemap',
    deinterlace: Literal['auto', 'on', 'off'] = 'auto',
    alpha: Literal['black', 'white', 'ignore'] = 'black',
    untagged: Literal['bt601', 'bt709', 'by-size'] = 'bt601',
    scores: bool = False,
    keep: Sequence[str] | str | None = None,
    audio: int | None = None,
    audio_channels: int = 1,
    frames: bool = True,
    device: Literal['auto', 'gpu', 'cpu'] = 'auto',
    nvdec: Literal['auto', 'library'] = 'auto',
    scan: Literal['auto', 'full'] = 'auto',
    storage_option: Mapping[str, Any] | Sequence[str] | str | None = None,
    address: str | None = None,
    actors: int | None = None,
    video_timeout: float = 300.0,
    max_failures: int | None = None,
) -> RayDataset:
    """The inputs' clips as a streaming Ray dataset. Nothing is written.

    Args:
        inputs: A video, a folder, a glob, a list's file, a table or a dataset, or several of them.
        root: (URI) Where a list's relative paths start.
        path_template: (T) Make each path from the list's columns.
        column: (ROLE=NAME) Give column NAME a role: path, label, start, end, duration, timestamps, frame_numbers.
        header: (A,B,C) Names for a list without a header.
        where: ('NAME>=X') Take only the rows that pass.
        captions: Put the text of NAME.txt, beside each video, in extra.caption.
        subtitles: (LANG) Make an entry of each cue in NAME.LANG.srt or .vtt, beside each video.
        label_from_folder: Label each video with the name of its folder.
        classes: (FILE) Class names, one a line, in the order of ids.
        images: Take JPEG, PNG and WebP files as videos of one frame.
        frame_folders: (F) Take each folder of images as a video at this rate.
        sequence_length: (N) Frames in a clip.
        stride: (N) Distance between a clip's frames.
        fps: (F) Take F frames for each second of video.
        step: (N) Frames from one clip's start to the next (else length x stride).
        clips_per_video: (N) Take N clips from each video, evenly spread.
        seed: (S) Place those N clips at random, from this seed.
        frames_per_video: (N) Take one clip of N frames, evenly spread.
        pad: (zeros|edge|reflect|loop|drop) What fills a clip that runs past the end.
        max_frames: (N) Clips as long as the video allows, up to N frames, unpadded.
        min_frames: (N) With --max-frames, the shortest clip.
        frame_multiple: (K+R) With --max-frames, allow only lengths of K*i + R.
        overflow: (split|first|spread) What --max-frames makes of a longer video.
        processor: (NAME) Take one clip, of the frames and at the size that this Hugging Face processor wants.
        range_unit: (seconds|frames) Unit of a list's start and end.
        include_preceding_frame: Add the frame that is on display at a range's start.
        split_shots: Sample each shot on its own, so that no clip crosses a cut.
        size: (WxH) Output size; one number for a square; or source.
        fit: (stretch|crop|pad) How a frame of another aspect meets the output size.
        short_side: (N) Keep the aspect and give the short side N pixels.
        long_side: (N) Keep the aspect and give the long side N pixels.
        max_size: (N) With either of those, the most for the long side.
        max_pixels: (N) Keep the aspect, and shrink to at most N pixels a frame.
        size_multiple: (N) With --max-pixels, round each side down to a multiple of N.
        buckets: (WxH,...) The size with the nearest aspect; --fit then defaults to crop.
        trim_bars: Cut off black bars that last through the video.
        crop: (WxH) Cut out the centre, after resizing.
        roi: (X,Y,W,H) Cut out this region, in fractions of the frame, before resizing.
        interpolation: (linear|cubic|lanczos|nearest) Resize filter.
        antialias: With False, do not widen the filter when shrinking.
        color: (rgb|ycbcr|gray) Colour space of the output.
        dtype: (uint8|float16|float32) Type of the output.
        normalize: Give values from 0 to 1, not 0 to 255.
        mean: (R,G,B) Subtract this from each value.
        std: (R,G,B) Divide each value by this, after --mean.
        layout: (THWC|TCHW|CTHW) Order of a clip's axes.
        hdr: (tonemap|keep) Bring HDR and wide colours to BT.709 SDR, or keep the coded values.
        deinterlace: (auto|on|off) Show one moment in frames flagged as interlaced, in all, or in none.
        alpha: (black|white|ignore) What shows through a transparent pixel.
        untagged: (bt601|bt709|by-size) Colour matrix of a video that names none.
        scores: Measure each clip's brightness, sharpness and motion.
        keep: ('NAME>=X') Keep only the clips that pass.
        audio: (RATE) Add each clip's sound, at this rate.
        audio_channels: (N) Channels of the sound: 1 or 2.
        frames: With False, leave the frames out.
        device: (auto|gpu|cpu) Where to decode and resize.
        nvdec: (auto|library) Library: use PyNvVideoCodec also where the driver could be fed directly.
        scan: (auto|full) Full: read every packet's headers, even where an MP4's tables would do.
        storage_option: (KEY=VALUE) Option for fsspec.
        address: (ADDRESS) Ray cluster to join (else a local Ray).
        actors: (N) Number of actors (else chosen from the GPUs and cores).
        video_timeout: (S) Fail a video that makes no progress for S seconds.
        max_failures: (N) Stop once more than N videos have failed.
    """

def read_video(
    path: str | PathLike[str] | bytes | IO[bytes],
    keep_on_gpu: bool = False,
    *,
    frame_numbers: Sequence[int] | None = None,
    timestamps: Sequence[float] | None = None,
    start: float | None = None,
    end: float | None = None,
    threads: int | None = None,
    sequence_length: int = 16,
    stride: int = 1,
    fps: float | Fraction | str | None = None,
    step: int | None = None,
    clips_per_video: int | None = None,
    seed: int | None = None,
    frames_per_video: int | None = None,
    pad: Literal['zeros', 'edge', 'reflect', 'loop', 'drop'] = 'zeros',
    max_frames: int | None = None,
    min_frames: int = 1,
    frame_multiple: int | tuple[int, int] | str | None = None,
    overflow: Literal['split', 'first', 'spread'] | None = None,
    processor: Any | None = None,
    range_unit: Literal['seconds', 'frames'] = 'seconds',
    include_preceding_frame: bool = False,
    split_shots: bool = False,
    size: int | tuple[int, int] | str = (224, 224),
    fit: Literal['stretch', 'crop', 'pad'] = 'stretch',
    short_side: int | None = None,
    long_side: int | None = None,
    max_size: int | None = None,
    max_pixels: int | None = None,
    size_multiple: int = 1,
    buckets: Sequence[int | tuple[int, int] | str] | str | None = None,
    trim_bars: bool = False,
    crop: int | tuple[int, int] | str | None = None,
    roi: Sequence[float] | str | None = None,
    interpolation: Literal['linear', 'cubic', 'lanczos', 'nearest'] = 'linear',
    antialias: bool = True,
    color: Literal['rgb', 'ycbcr', 'gray'] = 'rgb',
    dtype: Literal['uint8', 'float16', 'float32'] = 'uint8',
    normalize: bool = False,
    mean: float | Sequence[float] | str | None = None,
    std: float | Sequence[float] | str | None = None,
    layout: Literal['THWC', 'TCHW', 'CTHW'] = 'THWC',
    hdr: Literal['tonemap', 'keep'] = 'tonemap',
    deinterlace: Literal['auto', 'on', 'off'] = 'auto',
    alpha: Literal['black', 'white', 'ignore'] = 'black',
    untagged: Literal['bt601', 'bt709', 'by-size'] = 'bt601',
    scores: bool = False,
    keep: Sequence[str] | str | None = None,
    audio: int | None = None,
    audio_channels: int = 1,
    frames: bool = True,
    frame_folders: float | Fraction | str | None = None,
    device: Literal['auto', 'gpu', 'cpu'] = 'auto',
    nvdec: Literal['auto', 'library'] = 'auto',
    scan: Literal['auto', 'full'] = 'auto',
    storage_option: Mapping[str, Any] | Sequence[str] | str | None = None,
) -> Iterator[Clip]:
    """One video's clips, decoded in this process as they are asked for.

    Args:
        path: The video's path or URI.
        keep_on_gpu: Give the frames as CuPy arrays that never touched the host.
        frame_numbers: Give one clip, of these frames in this order.
        timestamps: Give one clip, of the frames that are on display at these seconds.
        start: Take clips only from here on, in seconds or as `range_unit` says.
        end: Take clips only up to here.
        threads: How many cores to use. By default this process's share, and 1 in a DataLoader's worker.
        sequence_length: (N) Frames in a clip.
        stride: (N) Distance between a clip's frames.
        fps: (F) Take F frames for each second of video.
        step: (N) Frames from one clip's start to the next (else length x stride).
        clips_per_video: (N) Take N clips from each video, evenly spread.
        seed: (S) Place those N clips at random, from this seed.
        frames_per_video: (N) Take one clip of N frames, evenly spread.
        pad: (zeros|edge|reflect|loop|drop) What fills a clip that runs past the end.
        max_frames: (N) Clips as long as the video allows, up to N frames, unpadded.
        min_frames: (N) With --max-frames, the shortest clip.
        frame_multiple: (K+R) With --max-frames, allow only lengths of K*i + R.
        overflow: (split|first|spread) What --max-frames makes of a longer video.
        processor: (NAME) Take one clip, of the frames and at the size that this Hugging Face processor wants.
        range_unit: (seconds|frames) Unit of a list's start and end.
        include_preceding_frame: Add the frame that is on display at a range's start.
        split_shots: Sample each shot on its own, so that no clip crosses a cut.
        size: (WxH) Output size; one number for a square; or source.
        fit: (stretch|crop|pad) How a frame of another aspect meets the output size.
        short_side: (N) Keep the aspect and give the short side N pixels.
        long_side: (N) Keep the aspect and give the long side N pixels.
        max_size: (N) With either of those, the most for the long side.
        max_pixels: (N) Keep the aspect, and shrink to at most N pixels a frame.
        size_multiple: (N) With --max-pixels, round each side down to a multiple of N.
        buckets: (WxH,...) The size with the nearest aspect; --fit then defaults to crop.
        trim_bars: Cut off black bars that last through the video.
        crop: (WxH) Cut out the centre, after resizing.
        roi: (X,Y,W,H) Cut out this region, in fractions of the frame, before resizing.
        interpolation: (linear|cubic|lanczos|nearest) Resize filter.
        antialias: With False, do not widen the filter when shrinking.
        color: (rgb|ycbcr|gray) Colour space of the output.
        dtype: (uint8|float16|float32) Type of the output.
        normalize: Give values from 0 to 1, not 0 to 255.
        mean: (R,G,B) Subtract this from each value.
        std: (R,G,B) Divide each value by this, after --mean.
        layout: (THWC|TCHW|CTHW) Order of a clip's axes.
        hdr: (tonemap|keep) Bring HDR and wide colours to BT.709 SDR, or keep the coded values.
        deinterlace: (auto|on|off) Show one moment in frames flagged as interlaced, in all, or in none.
        alpha: (black|white|ignore) What shows through a transparent pixel.
        untagged: (bt601|bt709|by-size) Colour matrix of a video that names none.
        scores: Measure each clip's brightness, sharpness and motion.
        keep: ('NAME>=X') Keep only the clips that pass.
        audio: (RATE) Add each clip's sound, at this rate.
        audio_channels: (N) Channels of the sound: 1 or 2.
        frames: With False, leave the frames out.
        frame_folders: (F) Take each folder of images as a video at this rate.
        device: (auto|gpu|cpu) Where to decode and resize.
        nvdec: (auto|library) Library: use PyNvVideoCodec also where the driver could be fed directly.
        scan: (auto|full) Full: read every packet's headers, even where an MP4's tables would do.
        storage_option: (KEY=VALUE) Option for fsspec.
    """

def remove(
    uri: str | PathLike[str],
    inputs: InputNames = None,
    video_ids: Sequence[int] | None = None,
    *,
    storage_option: Mapping[str, Any] | Sequence[str] | str | None = None,
) -> Dataset:
    """Take videos out of a finished dataset, and open it.

    Args:
        uri: The dataset's folder.
        inputs: The videos to remove with all their entries, named as for `materialize`.
        video_ids: Single entries to remove.
        storage_option: (KEY=VALUE) Option for fsspec.
    """

def split(
    catalog: Any,
    parts: Mapping[str, float] | str,
    seed: int = 0,
    group_by: str | None = None,
    *,
    storage_option: Mapping[str, Any] | Sequence[str] | str | None = None,
) -> dict[str, pyarrow.Table]:
    """Share a catalog out into parts, label by label. A file's entries, a group and duplicates each stay together.

    Args:
        catalog: From `probe`: a table, a DataFrame or a Parquet file's name.
        parts: Each part's name and share, such as {"train": 0.9, "val": 0.1}.
        seed: Another gives other parts.
        group_by: Keep together the entries that have the same value in this column, which may be one of `extra`.
        storage_option: (KEY=VALUE) Option for fsspec.
    """

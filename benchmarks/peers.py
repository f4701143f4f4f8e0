"""The contenders. Each reads its files for ever, and yields every clip on the host as [T, H, W, C]."""

from collections.abc import Iterator
from itertools import cycle, islice

import av
import numpy as np
from av.video.reformatter import Interpolation

from .workloads import Item

_FULL_CHROMA = Interpolation.BILINEAR | Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP


def torchcodec(items: list[Item], side: int, device: str, seek_mode: str, resizes: bool) -> Iterator[np.ndarray]:
    """With `resizes` the decoder does so itself, and else torchvision."""
    import torch
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize
    from torchvision.transforms.v2.functional import resize

    torch.set_num_threads(1)
    size = [side, side]
    on_gpu = device == "cuda"
    host = torch.empty((max(len(clips[0]) for _, clips in items), *size, 3), dtype=torch.uint8, pin_memory=on_gpu)
    with torch.cuda.stream(torch.cuda.Stream() if on_gpu else None):
        for path, clips in cycle(items):
            transforms = [Resize(size)] if resizes else None
            decoder = VideoDecoder(path, device=device, seek_mode=seek_mode, transforms=transforms)
            for numbers in clips:
                frames = resize(decoder.get_frames_at(numbers).data, size, antialias=True).permute(0, 2, 3, 1)
                yield (host[: len(numbers)].copy_(frames) if on_gpu else frames).numpy()


def multi_video_decoder(items: list[Item], side: int) -> Iterator[np.ndarray]:
    """PyNvVideoCodec's own reader, on four files at once."""
    import PyNvVideoCodec as nvc
    import torch
    from torchvision.transforms.v2.functional import resize

    torch.zeros(1, device="cuda")
    length = max(len(clips[0]) for _, clips in items)
    remaining = cycle(items)
    decoder = nvc.MultiVideoDecoder(4, 2 * length, max_width=3840, max_height=2160, batch_chunk=length)
    try:
        while files := list(islice(remaining, min(len(items), 4))):
            decoder.configure([path for path, _ in files], [np.concatenate(clips).tolist() for _, clips in files])
            while batch := decoder.get_batch_frames():
                for frames in filter(None, batch):
                    clip = torch.stack([torch.from_dlpack(frame) for frame in frames]).permute(0, 3, 1, 2)
                    pixels = resize(clip, [side, side], antialias=True).permute(0, 2, 3, 1).cpu().numpy()
                    yield (pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels  # from deep video
    finally:
        decoder.end()


def reference_clip(item: Item, side: int) -> np.ndarray:
    """A file's first clip by PyAV, to check the contenders against."""
    path, (numbers, *_) = item
    clip = []
    position = -1
    with av.open(path) as container:
        stream = container.streams.video[0]
        assert stream.time_base and stream.average_rate
        frames = container.decode(stream)
        for number in numbers:
            if number - position > 150:
                container.seek(int(number / stream.average_rate / stream.time_base), stream=stream)
                frames = container.decode(stream)
            frame = next(frame for frame in frames if round(frame.time * float(stream.average_rate)) == number)
            clip.append(frame.reformat(side, side, "rgb24", interpolation=_FULL_CHROMA).to_ndarray())
            position = number
    return np.stack(clip)

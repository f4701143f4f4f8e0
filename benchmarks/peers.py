"""The contenders. Each reads one file for ever, and yields every clip on the host as [T, H, W, C]."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import av
import numpy as np

from .workloads import GOP, RATE, Workload


def torchcodec(path: str, workload: Workload) -> Iterator[np.ndarray]:
    import torch
    from torchcodec.decoders import VideoDecoder
    from torchvision.transforms.v2.functional import resize

    torch.set_num_threads(1)
    size, clips = [workload.side] * 2, workload.clips
    host = torch.empty((workload.length, *size, 3), dtype=torch.uint8, pin_memory=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        while True:
            decoder = VideoDecoder(path, device="cuda", seek_mode="approximate")
            for numbers in clips:
                frames = resize(decoder.get_frames_at(numbers).data, size, antialias=True)
                yield host[: len(numbers)].copy_(frames.permute(0, 2, 3, 1)).numpy()
            if decoder.cpu_fallback:
                raise RuntimeError(f"TorchCodec did not use NVDEC: {decoder.cpu_fallback}")


def pyav(path: str, workload: Workload) -> Iterator[np.ndarray]:
    scaler, clips = av.video.reformatter.VideoReformatter(), workload.clips
    while True:
        with av.open(path) as container:
            stream: Any = container.streams.video[0]
            stream.codec_context.thread_count = 1
            frames, position = container.decode(stream), 0
            for numbers in clips:
                clip = []
                for number in numbers:
                    if number // GOP > position // GOP and number - position > workload.stride:
                        container.seek(number * stream.time_base.denominator // RATE, stream=stream)
                        frames = container.decode(stream)
                    frame, position = next(frame for frame in frames if round(frame.time * RATE) == number), number
                    clip.append(scaler.reformat(frame, workload.side, workload.side, "rgb24", threads=1).to_ndarray())
                yield np.stack(clip)


def bare_nvdec(path: str, workload: Workload) -> Iterator[range]:
    """Decodes every packet from memory and does nothing with the frames. Yields what it decoded, not clips."""
    import ctypes

    import cupy
    import PyNvVideoCodec as nvc

    with av.open(path) as container:
        annex_b = av.BitStreamFilterContext("h264_mp4toannexb", container.streams.video[0])
        packets = [bytes(out) for packet in container.demux(video=0) if packet.size for out in annex_b.filter(packet)]
    cupy.cuda.runtime.setDevice(0)
    stream, packet = cupy.cuda.Stream(non_blocking=True), nvc.PacketData()
    context = cupy.cuda.driver.ctxGetCurrent()
    decoder = nvc.CreateDecoder(0, nvc.cudaVideoCodec.H264, context, stream.ptr, usedevicememory=True)
    for packet.pts, data in enumerate(cycle(packets)):
        packet.bsl_data, packet.bsl = ctypes.cast(data, ctypes.c_void_p).value, len(data)  # type: ignore[arg-type]
        if frames := decoder.Decode(packet):  # the first frame marks the end of the decoder's set-up
            yield range(len(frames))

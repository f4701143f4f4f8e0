"""A stored clip as the bytes of an MP4 or a PNG."""

import io
from fractions import Fraction
from typing import Any

import av
import numpy as np
from PIL import Image

from ...format.compression import clip_rate, encode_h264
from ...format.loading import ClipLoader
from ...format.tables import ClipRow
from ...storage.seals import sealed_mp4, sealed_png

_USUAL_SOUND_RATE = 48_000  # for rates that AAC lacks
_AAC_OPTIONS = {"aac_coder": "fast"}  # with PyAV 19, the other coders may never end on a click in silence
_AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 64000, 88200, 96000)


def media_of(loader: ClipLoader, row: ClipRow, crf: int) -> bytes:
    if row["num_real_frames"] == 1:
        return sealed_png(Image.fromarray(loader.pictures(row)[0]))
    clips = loader.reader.settings.clips
    rate = clip_rate(row, clips.sampling.fps)
    if loader.compression == "h264" and clips.pixels.color != "gray":
        video = loader.reader.read(row["shard"], row["byte_offset"], [row["byte_length"]]).tobytes()
    else:
        video = encode_h264(loader.pictures(row), crf, rate)
    sound = loader.clip(row).fields.get("audio")
    return sealed_mp4(_remuxed(video, rate, sound, clips.contents.audio or 0))


def _remuxed(video: bytes, rate: Fraction, sound: np.ndarray | None, sound_rate: int) -> bytes:
    """The same packets at this rate, with the sound beside them."""
    file = io.BytesIO()
    with (
        av.open(io.BytesIO(video), "r", "mp4", container_options={"protocol_whitelist": "none"}) as source,
        av.open(file, "w", "mp4", container_options={"fflags": "+bitexact"}) as output,
    ):
        packets: list[Any] = [packet for packet in source.demux(video=0) if packet.size]
        stream = output.add_stream_from_template(source.streams.video[0])
        stream.time_base = Fraction(1, rate.numerator)
        sound_packets = [] if sound is None else _as_aac(output, sound, sound_rate, len(packets) / rate)

        numbers = np.argsort(np.argsort([packet.pts for packet in packets]))
        delay = int((np.arange(len(packets)) - numbers).max())  # a packet is decoded no later than it is shown
        for index, (packet, number) in enumerate(zip(packets, numbers.tolist(), strict=True)):
            packet.stream = stream
            packet.time_base = 1 / rate
            packet.pts = number
            packet.dts = index - delay
            packet.duration = 1
        output.mux(sorted([*packets, *sound_packets], key=lambda packet: packet.dts * packet.time_base))
    return file.getvalue()


def _as_aac(output: Any, sound: np.ndarray, rate: int, seconds: Fraction) -> list[Any]:
    """The sound is cut or filled up to the length of the frames."""
    samples = np.zeros((len(sound), max(round(seconds * rate), 1)), np.float32)
    samples[:, : sound.shape[1]] = sound[:, : samples.shape[1]]
    layout = "mono" if len(sound) == 1 else "stereo"
    stream = output.add_stream("aac", rate if rate in _AAC_RATES else _USUAL_SOUND_RATE, _AAC_OPTIONS, layout=layout)
    frame = av.AudioFrame.from_ndarray(samples, "fltp", layout)
    frame.sample_rate = rate
    frame.pts = 0
    frame.time_base = Fraction(1, rate)
    return [*stream.encode(frame), *stream.encode()]

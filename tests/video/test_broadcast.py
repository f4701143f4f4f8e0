"""Joined and broadcast streams: picture and sound share one timeline."""

from fractions import Fraction

import av
import numpy as np
import pytest
from support.videos import encode

import vidray

RATE = 16_000
pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # a join is no damage


def recording(path, clock=0, sound_seconds=2, codec="libx264", sound_codec="aac", layout="mono", lit=0, **options):
    """Two seconds, with a white frame and a beep after one. The beep is in channel `lit`."""
    with av.open(str(path), "w") as output:
        video = output.add_stream(codec, 25, {"bf": "2", **options}, width=64, height=48)
        sound = output.add_stream(sound_codec, 48_000, layout=layout)
        samples = np.zeros((len(sound.codec_context.layout.channels), round(48_000 * sound_seconds)), np.float32)
        samples[lit, 48_000:48_960] = 0.9 * np.sin(np.arange(960) * np.pi / 12)
        for number in range(max(50, round(25 * sound_seconds))):
            if number < 50:
                frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 255 * (number == 25), np.uint8), "rgb24")
                frame.pts, frame.time_base = 25 * clock + number, Fraction(1, 25)
                output.mux(video.encode(frame))
            if (part := samples[:, number * 1920 :][:, :1920]).size:
                piece = av.AudioFrame.from_ndarray(part.copy(), "fltp", layout)
                piece.sample_rate, piece.time_base = 48_000, Fraction(1, 48_000)
                piece.pts = 48_000 * clock + number * 1920
                output.mux(sound.encode(piece))
        output.mux([*video.encode(), *sound.encode()])
    return path


def whole(path, **options):
    (clip,) = vidray.read_video(path, max_frames=999, overflow="first", size=8, audio=RATE, device="cpu", **options)
    return clip


def flashes_and_beeps(clip):
    loud = np.flatnonzero(np.abs(clip.fields["audio"][0]) > 0.2)
    beeps = loud[np.diff(loud, prepend=-RATE) > RATE / 10] / RATE
    return clip.timestamps[clip.frames.mean(axis=(1, 2, 3)) > 128], beeps + clip.timestamps[0]


JOINS = {
    "the same clock": [{"clock": 1}] * 4,
    "short sound": [{"clock": 1, "sound_seconds": 1.5}] * 3,
    "long sound": [{"clock": 1, "sound_seconds": 2.6}] * 3,
    "an hour ahead": [{"clock": 1}, {"clock": 3600}],
    "far back": [{"clock": 100}, {"clock": 1}],
    "a second back": [{"clock": 5}, {"clock": 6}, {"clock": 7}],
    "the counter wraps": [{"clock": 95_442}, {"clock": 95_444}],
}


@pytest.mark.parametrize("parts", JOINS.values(), ids=JOINS)
def test_breaks_are_closed_for_picture_and_sound_alike(parts, tmp_path):
    path = tmp_path / "joined.ts"
    path.write_bytes(b"".join(recording(tmp_path / "part.ts", **part).read_bytes() for part in parts))
    if parts[0]["clock"] > 95_000:  # this clock runs on, so only the packet counters jump, as where packets are lost
        with pytest.warns(UserWarning, match="corrupt"):
            assert whole(path).timestamps == pytest.approx(np.arange(100) / 25)
        return
    clip, expected = whole(path), 1 + 2 * np.arange(len(parts))
    assert clip.timestamps == pytest.approx(np.arange(50 * len(parts)) / 25)
    for times in flashes_and_beeps(clip):
        assert times == pytest.approx(expected, abs=0.005)
    assert flashes_and_beeps(whole(path, start=expected[-1] - 0.6))[1] == pytest.approx(expected[-1:], abs=0.005)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_real_pause_stays(name, tmp_path):
    path = encode(tmp_path / name, frames=8, params="bframes=0", pts=lambda number: number + 1500 * (number > 3))
    assert whole(path).timestamps[4] == pytest.approx(60.16)


@pytest.mark.parametrize("codec", ["mpeg4", "libx264"])
def test_an_avi_with_b_frames_is_in_step(codec, tmp_path):
    flashes, beeps = flashes_and_beeps(whole(recording(tmp_path / "a.avi", codec=codec, sound_codec="pcm_s16le")))
    assert flashes == pytest.approx([1])
    assert beeps == pytest.approx([1], abs=0.005)


@pytest.mark.parametrize(("channel", "sides"), [(0, [True, False]), (3, [False, False]), (5, [False, True])])
def test_six_channels_without_names_are_5_1(channel, sides, tmp_path):
    path = recording(tmp_path / "a.mkv", sound_codec="pcm_s16le", layout="5.1", lit=channel)
    with av.open(str(path)) as container:
        assert container.streams.audio[0].codec_context.layout.name == "6 channels"
    assert whole(path, audio_channels=2).fields["audio"].any(axis=1).tolist() == sides


def programme(path, number, size, tone=None):
    """The 188-byte packets of a TS with one programme."""
    options = {"mpegts_service_id": number, "mpegts_start_pid": 256 * number, "mpegts_pmt_start_pid": 4096 + number}
    with av.open(str(path), "w", container_options={name: str(value) for name, value in options.items()}) as output:
        video = output.add_stream("libx264", 25, width=size, height=size)
        sound = tone and output.add_stream("mp2", 48_000, layout="mono" if tone < 1000 else "stereo")
        for _ in range(20):
            output.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((size, size, 3), np.uint8), "rgb24")))
        output.mux(video.encode())
        if sound:
            wave = 0.5 * np.sin(np.arange(48_000 * (1 + (tone > 1000)))[None] * 2 * np.pi * tone / 48_000)
            piece = av.AudioFrame.from_ndarray(wave.astype(np.float32), "fltp", "mono")
            piece.sample_rate = 48_000
            output.mux([*sound.encode(piece), *sound.encode()])
    data = path.read_bytes()
    return [data[start : start + 188] for start in range(0, len(data), 188)]


def multiplex(path, programmes):
    """One TS, whose table of programmes names them all."""
    entries = b"".join(number.to_bytes(2) + (0xF000 + number).to_bytes(2) for number in (1, 2))
    section = b"\0" + (0xB000 + 9 + len(entries)).to_bytes(2) + b"\0\1\xc1\0\0" + entries
    checksum = 0xFFFFFFFF
    for byte in section:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = (checksum << 1 ^ 0x04C11DB7 * (checksum >> 31)) & 0xFFFFFFFF
    table = (b"\x47\x40\0\x10\0" + section + checksum.to_bytes(4)).ljust(188, b"\xff")
    own = [[p for p in packets if int.from_bytes(p[1:3]) & 0x1FFF > 0x20] for packets in programmes]
    path.write_bytes(b"".join([table, own[0][0], own[1][0], *own[0][1:], *own[1][1:]]))
    return path


@pytest.mark.parametrize("own_tone", [440, None])
def test_a_picture_gets_its_own_programmes_sound(own_tone, tmp_path):
    parts = [programme(tmp_path / "1.ts", 1, 64, own_tone), programme(tmp_path / "2.ts", 2, 32, 3000)]
    (clip,) = vidray.read_video(multiplex(tmp_path / "a.ts", parts), size="source", sequence_length=20, audio=RATE)
    sound = clip.fields["audio"][0]
    assert clip.frames.shape[1] == 64
    assert np.abs(np.fft.rfft(sound)).argmax() * RATE / len(sound) == pytest.approx(own_tone or 0, abs=2)

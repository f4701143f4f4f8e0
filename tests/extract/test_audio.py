"""Sound beside the frames: in step, of the right length, and never at their cost."""

import re
from fractions import Fraction

import av
import numpy as np
import pytest
from support.jobs import write_without_ray
from support.videos import encode

import vidray
from vidray.video.sound import Sound

RATE = 16_000


def flashes(path, seconds, codec="aac", rate=48_000, layout="stereo", video_start=0, sound_start=0, gap=(0, 0)):
    """A white frame and a click on each whole second."""
    with av.open(str(path), "w") as output:
        video = output.add_stream("libvpx" if path.suffix == ".webm" else "libx264", 5, {"g": "25"})
        video.codec_context.width, video.codec_context.height = 32, 32
        sound = output.add_stream(codec, rate, layout=layout)
        channels = len(sound.codec_context.layout.channels)
        for second in range(seconds):
            for number in range(5 * second, 5 * second + 5) if second >= video_start else ():
                frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), 255 * (number % 5 == 0), np.uint8), "rgb24")
                frame.pts, frame.time_base = number, Fraction(1, 5)
                output.mux(video.encode(frame))
            if second >= sound_start:
                samples = np.zeros((channels, rate), np.float32)
                samples[:, : rate // 500] = 0.9 * np.sin(np.arange(rate // 500) * 2 * np.pi * 2000 / rate)
                piece = av.AudioFrame.from_ndarray(samples, "fltp", layout)
                piece.sample_rate, piece.pts, piece.time_base = rate, second * rate, Fraction(1, rate)
                output.mux([p for p in sound.encode(piece) if not gap[0] <= p.pts * p.time_base < gap[1] or not gap[1]])
        output.mux([*video.encode(), *sound.encode()])
    return path


def clicks(samples):
    loud = np.flatnonzero(np.abs(samples[0]) > 0.2)
    return loud[np.diff(loud, prepend=-RATE) > RATE / 10] / RATE


def assert_in_step(clip):
    lit = clip.timestamps[clip.frames.mean(axis=(1, 2, 3)) > 128] - clip.timestamps[0]
    assert len(lit)
    assert clicks(clip.fields["audio"]) == pytest.approx(lit, abs=0.003)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "layout", "seconds"),
    [
        ("a.mp4", "aac", 44_100, "mono", 606),
        ("a.webm", "libopus", 48_000, "mono", 606),
        ("a.ts", "mp2", 48_000, "mono", 606),
        ("a.mp4", "aac", 48_000, "5.1", 16),
        ("a.webm", "libopus", 48_000, "5.1", 16),
        ("a.ts", "aac", 44_100, "5.1", 16),
        ("a.mkv", "flac", 44_100, "7.1", 16),
        ("a.mov", "pcm_s16le", 16_000, "stereo", 16),
    ],
)
def test_clicks_meet_flashes(name, codec, rate, layout, seconds, tmp_path, monkeypatch):
    path, decoded, pieces = flashes(tmp_path / name, seconds, codec, rate, layout), [], Sound._decoded
    monkeypatch.setattr(Sound, "_decoded", lambda self: (decoded.append(p.end - p.start) or p for p in pieces(self)))
    for start in (0, seconds - 5.6):
        for clip in vidray.read_video(
            path, start=start, end=start + 4, sequence_length=10, size=8, audio=RATE, device="cpu"
        ):
            assert clip.fields["audio"].shape == (1, 2 * RATE)
            assert clip.fields["audio"].dtype == np.float32
            assert_in_step(clip)
    assert sum(decoded) < 10


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_late_starts_and_gaps(name, tmp_path):
    options = {"sequence_length": 28, "size": 8, "audio": RATE, "device": "cpu"}
    assert_in_step(next(vidray.read_video(flashes(tmp_path / name, 8, video_start=2), **options)))
    sound = next(vidray.read_video(flashes(tmp_path / name, 8, sound_start=1, gap=(2.5, 3.5)), **options)).fields[
        "audio"
    ]
    assert clicks(sound) == pytest.approx([1, 2, 4, 5], abs=0.003)
    assert not sound[:, : RATE // 2].any()


def test_a_job_stores_it_and_windows_cut_it(tmp_path, folder, device):
    inputs = [flashes(tmp_path / "a.mp4", 5), folder / "cat/0.mp4"]
    options = {"fps": "5/2", "sequence_length": 8, "size": 8, "audio": RATE, "audio_channels": 2}
    dataset = write_without_ray(inputs, tmp_path / "out", device, **options)
    batch = next(dataset.batches(3))
    assert batch.fields["audio"].shape == (3, 2, 51_200)
    assert dataset.videos["has_audio"].to_pylist() == [True, False]
    assert clicks(batch.fields["audio"][1]) == pytest.approx([0.8], abs=0.003)
    assert not batch.fields["audio"][2].any()
    last = dataset.to_torch(window=2, views=2)[1]["fields"]["audio"]
    assert np.array_equal(last, batch.fields["audio"][0, :, -12_800:])
    alone = write_without_ray(inputs, tmp_path / "alone", device, frames=False, **options)
    assert alone[1].frames is None
    assert np.array_equal(alone[1].fields["audio"], batch.fields["audio"][1])


def test_damaged_sound_costs_no_frames(tmp_path):
    data = bytearray((path := flashes(tmp_path / "a.mp4", 6)).read_bytes())
    with av.open(str(path)) as container:
        for packet in list(container.demux(audio=0))[90:100]:
            data[packet.pos : packet.pos + packet.size] = b"\x55" * packet.size
    path.write_bytes(data)
    (tmp_path / "b.mkv").write_bytes(flashes(tmp_path / "b.mkv", 6).read_bytes().replace(b"A_AAC", b"A_XYZ"))
    dataset = write_without_ray(tmp_path, tmp_path / "out", sequence_length=30, size=8, audio=RATE)
    assert [(row["status"], row["error"][:20]) for row in dataset.videos.to_pylist()] == [
        ("partial", "the sound is damaged")
    ] * 2
    assert dataset.clips["num_real_frames"].to_pylist() == [30, 30]
    assert clicks(dataset[0].fields["audio"])[-3:] == pytest.approx([3, 4, 5], abs=0.003)


def test_a_clip_with_too_much_sound_fails_only_its_video(tmp_path, folder):
    time_lapse = encode(tmp_path / "time_lapse.mkv", frames=4, rate=1, pts=lambda number: number * 20_000)
    options = {"frames_per_video": 4, "size": 8, "audio": 48_000}
    dataset = write_without_ray([time_lapse, folder / "cat/0.mp4"], tmp_path / "out", **options)
    assert dataset.videos["status"].to_pylist() == ["failed", "ok"]
    assert "sound of 60,001 s would take 10.7 GiB; the limit is 8 GiB" in dataset.videos["error"][0].as_py()


@pytest.mark.parametrize(
    "sampling",
    [
        {"fps": 5, "sequence_length": 16},
        {"stride": 3, "sequence_length": 2},
        {"fps": 5, "max_frames": 4, "overflow": "spread"},
    ],
)
def test_a_dry_run_counts_the_sound_that_is_stored(sampling, tmp_path, folder, capsys):
    options = {"size": 8, "audio": 48_000, "frames": False, **sampling}
    vidray.materialize(folder / "cat", tmp_path, dry_run=True, **options)
    number, unit = re.search(r"expected .* ([\d.]+) ([kM])B", capsys.readouterr().out).groups()
    stored = sum(clip.fields["audio"].nbytes for clip in write_without_ray(folder / "cat", tmp_path, **options))
    assert float(number) * {"k": 1e3, "M": 1e6}[unit] == pytest.approx(stored, rel=0.05)

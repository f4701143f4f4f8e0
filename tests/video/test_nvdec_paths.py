"""Which way a stream takes to NVDEC, and what happens on cards and hosts that the project has never run."""

import warnings
from functools import partial

import numpy as np
import pytest
from support.jobs import run_cli, write_without_ray
from support.kinds import KINDS
from support.videos import encode, numbers_in

import vidray
from vidray.settings import Corrections
from vidray.video.cuda import card, device, libraries, rules
from vidray.video.cuda.nvdec import first_passage, paths
from vidray.video.demux.container import Source
from vidray.video.probe import probe

H264 = ("h264", "420", 8)
gpu = pytest.mark.gpu


@pytest.fixture
def other_card(monkeypatch):
    """The card calls itself an L4, and this process has checked no format yet."""
    monkeypatch.setattr(paths, "compute_capability", lambda gpu: (8, 9))
    monkeypatch.setattr(first_passage, "_verdicts", {})


def rows_and_bytes(inputs, output, **options):
    dataset = write_without_ray(inputs, output, **{"device": "gpu", "size": 64} | options)
    return dataset.videos.to_pylist(), [clip.frames.tobytes() for clip in dataset]


@pytest.mark.parametrize(
    ("capability", "asked", "stream_format", "is_direct", "has_been_run"),
    [
        ((9, 0), "auto", H264, True, True),
        ((9, 0), "library", H264, False, True),
        ((9, 0), "auto", ("mjpeg", "420", 8), False, True),
        ((9, 0), "auto", ("hevc", "444", 12), False, False),
        ((8, 9), "auto", H264, False, False),
        ((10, 0), "auto", ("av1", "420", 8), False, False),
    ],
)
def test_the_direct_path_takes_only_what_was_run(
    capability, asked, stream_format, is_direct, has_been_run, monkeypatch
):
    monkeypatch.setattr(paths, "compute_capability", lambda gpu: capability)
    assert paths.takes_direct_path(0, asked, stream_format) == is_direct
    assert paths.has_been_run(0, stream_format) == has_been_run


@pytest.mark.parametrize(("grain", "obstacle"), [(0, None), (8, "film grain")])
def test_av1_with_film_grain_is_left_to_the_cores(grain, obstacle, tmp_path):
    options = {"preset": "12", "crf": "30", "svtav1-params": f"film-grain={grain}"}
    path = encode(tmp_path / "a.mkv", "libsvtav1", frames=4, options=options)
    video = probe(Source(path.name, partial(open, path, "rb")), Corrections())
    assert video.packet_map.syntax.nvdec_obstacle == obstacle
    assert not grain or rules.obstacle(0, video) == obstacle


def test_only_jpeg_may_differ_from_ffmpeg_and_only_a_little():
    luma, chroma = np.full((4, 4), 100, np.uint8), np.full((4, 2), 128, np.uint8)
    expected = [luma, chroma, chroma]
    assert first_passage.agree(expected, expected, "h264")
    assert not first_passage.agree([luma, chroma, chroma + 1], expected, "h264")
    assert first_passage.agree([luma - 5, chroma[::2], chroma[::2]], expected, "mjpeg")
    assert not first_passage.agree([luma - 6, chroma, chroma], expected, "mjpeg")
    assert not first_passage.agree([luma, chroma, chroma + 20], expected, "mjpeg")


@gpu
def test_both_paths_give_the_same_bytes(kind, tmp_path):
    inputs = [kind(name) for name, one in KINDS.items() if one.status == "ok"]
    (rows, clips), (library_rows, library_clips) = (
        rows_and_bytes(inputs, tmp_path / path, nvdec=path) for path in ("auto", "library")
    )
    assert clips == library_clips
    assert [row["decoder"] for row in rows] == [row["decoder"] for row in library_rows]


@gpu
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_card_that_agrees_with_ffmpeg_keeps_every_format(kind, other_card, tmp_path):
    inputs = [kind(name) for name in ("zeroed.mp4", *(name for name, one in KINDS.items() if one.nvdec))]
    rows, _ = rows_and_bytes(inputs, tmp_path)
    assert rows[0]["status"] == "partial"
    assert {row["decoder"] for row in rows[1:]} == {"nvdec"}
    assert len(first_passage._verdicts) >= 9


@gpu
def test_a_format_in_which_the_card_differs_goes_to_the_cores_with_a_warning(kind, other_card, tmp_path, monkeypatch):
    from vidray.video.cuda.nvdec import library

    _, expected = rows_and_bytes([kind("h264.mp4")] * 2, tmp_path / "right", nvdec="library")
    first_passage._verdicts.clear()
    surface_at = library.SurfaceLayout.surface_at

    def with_swapped_chroma(layout, address):
        surface = surface_at(layout, address)
        return surface._replace(planes=[surface.planes[index] for index in (0, 2, 1)])

    monkeypatch.setattr(library.SurfaceLayout, "surface_at", with_swapped_chroma)
    with pytest.warns(match="other pictures than FFmpeg for h264 in 4:2:0 and 8 bits") as caught:
        rows, clips = rows_and_bytes([kind("h264.mp4")] * 2, tmp_path / "checked")
    assert len(caught) == 1
    assert clips == expected
    assert [(row["decoder"], row["decoder_reason"]) for row in rows] == [
        ("cpu", "this card's h264 differs from FFmpeg's")
    ] * 2


@pytest.mark.parametrize(
    ("error", "finding"),
    [
        (OSError("cannot open shared object file"), "lacks libnvcuvid.so.1 (in a container set NVIDIA_DRIVER_CAP"),
        (libraries.NvidiaError("cuvidGetDecoderCaps", 100), "status 100 (a container that gets one card of several"),
    ],
)
def test_what_keeps_nvdec_away_is_named_with_its_cure(error, finding, monkeypatch):
    def refuse(*_):
        raise error

    for module in (card, device):
        monkeypatch.setattr(module, "capabilities", refuse)
    assert finding in str(device.nvdec_lack(0))
    assert card.count_engines(0) == 0


@gpu
@pytest.mark.parametrize("library", [libraries.CUVID, libraries.ENCODE])
@pytest.mark.ray
def test_without_nvdecs_libraries_the_cores_decode_with_a_warning(library, kind, tmp_path, monkeypatch):
    (tmp_path / library).write_text("no library")  # it is found first, and cannot be loaded
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    job = ["run", kind("h264.mp4"), kind("mjpeg.avi"), "--size=64", "--actors=1", "--output"]
    result = run_cli(*job, tmp_path / "out")
    assert result.returncode == 0, result.stderr
    assert f"lacks {library}" in result.stderr
    assert "NVIDIA_DRIVER_CAPABILITIES" in result.stderr
    dataset = vidray.open(tmp_path / "out")
    assert dataset.videos["decoder"].to_pylist() == ["cpu" if library == libraries.CUVID else "nvdec", "cpu"]
    assert numbers_in(dataset[0].frames) == list(range(16))
    assert "--nvdec library cannot be used" in run_cli(*job, tmp_path / "other", "--nvdec=library").stderr
    assert f"Missing: the driver lacks {library}" in run_cli("doctor").stdout


@gpu
@pytest.mark.parametrize("arrays", ["torch", "cupy"])
@pytest.mark.parametrize("trouble", ["no handle", "handle refused", "exclusive"])
def test_a_loader_works_where_processes_cannot_share_the_card(trouble, arrays, folder, monkeypatch):
    import cupy

    from vidray.loader import workers

    def frames():
        with vidray.Loader(folder / "cat", 3, size=32, arrays=arrays, device="gpu", workers=1) as loader:
            (batch,) = loader
        return cupy.from_dlpack(batch.frames).get().astype(int)

    def refuse(_):
        raise cupy.cuda.runtime.CUDARuntimeError(801)

    with warnings.catch_warnings(action="error", category=UserWarning):
        expected = frames()
    if trouble == "exclusive":
        monkeypatch.setattr(workers, "is_exclusive", lambda gpu: True)
    else:
        monkeypatch.setattr(
            cupy.cuda.runtime, "ipcGetMemHandle", refuse if trouble == "no handle" else lambda _: bytes(64)
        )
    with pytest.warns(match="which is slower"):
        assert np.abs(frames() - expected).max() <= (trouble == "exclusive")


@gpu
def test_a_part_of_a_card_is_not_taken_for_endless(monkeypatch):
    import cupy

    def refuse(*_):
        raise libraries.NvidiaError("nvmlDeviceGetMemoryInfo", 4)

    monkeypatch.setattr(card, "ask_nvml", refuse)
    assert card.least_free_bytes() == cupy.cuda.runtime.memGetInfo()[1]

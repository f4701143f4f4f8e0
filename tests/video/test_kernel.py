"""The two kernels: against the filters' formulas, against each other, and how they are compiled."""

import ctypes
import os
import random
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from vidray.plan.color import Encoding
from vidray.plan.entry import Entry
from vidray.plan.geometry import Orientation, Shape, plan_axes, plan_canvas
from vidray.plan.recipe import FILTERS, FRAME, RECIPE
from vidray.plan.tone import ColorSpace
from vidray.settings import Pixels, parse_settings
from vidray.video.cpu.resizer import CpuResizer
from vidray.video.cuda import card
from vidray.video.cuda.kernel import kernel_source
from vidray.video.frames import Look
from vidray.video.native.machine_code import imported_sources

CURVES = {
    "linear": (1, lambda d: 1 - d),
    "cubic": (2, lambda d: np.where(d < 1, 1.5 * d**3 - 2.5 * d**2 + 1, -0.5 * d**3 + 2.5 * d**2 - 4 * d + 2)),
    "lanczos": (3, lambda d: np.sinc(d) * np.sinc(d / 3)),
}


def finish(device, pixels, frames):
    """`frames` are (planes, look, canvas), and go through one launch."""
    cuda_stream = None
    if device == "gpu":
        import cupy

        from vidray.video.cuda.resizer import GpuResizer

        resizer, cuda_stream = GpuResizer(pixels, keep_on_gpu=False), cupy.cuda.Stream()
    else:
        resizer = CpuResizer(pixels)
    assert resizer.start(frames[0][2].size, cuda_stream) >= len(frames)
    for frame in frames:
        resizer.add(*frame)
    return resizer.take().copy()


def random_case(draw, matrix, subsampling, hdr=None):
    sides = [draw.choice([draw.randint(1, 40), draw.randint(41, 400)]) for _ in range(4)]
    if draw.random() < 0.3:  # a side that keeps its length is copied
        sides[0] = sides[2] = min(sides[2], 150)
    shape = Shape(*sides[:2], Fraction(1), Orientation(*(draw.random() < 0.5 for _ in range(3))))
    options = {
        "size": (min(sides[2], 150), min(sides[3], 150)),
        "fit": draw.choice(["stretch", "crop", "pad"]),
        "roi": draw.choice([None, "0.1,0.3,0.5,0.7"]),
        "interpolation": draw.choice(list(FILTERS)),
        "antialias": draw.random() < 0.7,
        "layout": draw.choice(["THWC", "TCHW"]),
    }
    settings, bits = parse_settings(options), draw.choice([8, 10])
    noise = np.random.default_rng(draw.getrandbits(32))
    sizes = [(shape.height, shape.width)] + [(-(-shape.height // subsampling), -(-shape.width // subsampling))] * 2
    planes = [noise.integers(0, 2**bits, size, np.uint8 if bits == 8 else np.uint16) for size in sizes]
    canvas = replace(plan_canvas(shape, Entry(""), settings.clips.geometry), flipped=draw.random() < 0.5)
    return settings.clips.pixels, (planes, Look(shape, Encoding(matrix, True, bits, hdr)), canvas)


def weights_of(axis, pixels):
    """[output, source], from the definition in docs/clips.md."""
    resized = np.arange(axis.output) + axis.offset
    extent, source = axis.stop - axis.start, np.arange(axis.length)
    centres = axis.start + (2 * resized[:, None] + 1) * extent / (2 * axis.resized)
    if pixels.interpolation == "nearest":
        weights = 1.0 * (source == centres // 1)
    else:
        radius, curve = CURVES[pixels.interpolation]
        distances = np.abs(source + 0.5 - centres) / (max(extent / axis.resized, 1) if pixels.antialias else 1)
        weights = np.where(distances < radius, curve(distances), 0)
    weights *= (source >= axis.start) & (source < axis.stop)
    is_covered = ((resized >= 0) & (resized < axis.resized))[:, None]
    weights = np.where(is_covered, weights, 0) / np.where(is_covered, weights.sum(axis=1, keepdims=True), 1)
    return weights[:, ::-1] if axis.mirror else weights


@pytest.mark.parametrize("seed", range(4))
def test_any_geometry_follows_the_filters_formulas(seed, device):
    draw = random.Random(seed)
    for _ in range(60):
        pixels, (planes, look, canvas) = random_case(draw, "rgb", subsampling=1)
        (result,) = finish(device, replace(pixels, dtype="float32"), [(planes, look, canvas)])
        across, down = (weights_of(axis, pixels) for axis in plan_axes(look.shape, canvas))
        upright = [plane.T if look.shape.orientation.transpose else plane for plane in planes]
        expected = np.stack([down @ plane @ across.T for plane in upright]) * 255 / (2**look.encoding.bits - 1)
        result = result.transpose(2, 0, 1) if pixels.layout == "THWC" else result
        assert np.abs(result - expected.clip(0, 255)).max() < 0.02, (pixels, look, canvas)


@pytest.mark.gpu
@pytest.mark.parametrize("hdr", [None, ColorSpace("pq", "bt2020", 4000), ColorSpace("hlg", "bt2020", 1000)])
def test_the_devices_agree_within_one_level(hdr):
    draw = random.Random(0)
    for _ in range(100):
        pixels, frame = random_case(draw, "bt2020", draw.choice([1, 2]), hdr)
        pixels = replace(pixels, color=draw.choice(["rgb", "ycbcr", "gray"]))
        on_cpu, on_gpu = (finish(device, pixels, [frame]).astype(int) for device in ("cpu", "gpu"))
        assert np.abs(on_cpu - on_gpu).max() <= 1, (pixels, frame[1:])


def test_each_frame_of_a_launch_may_have_its_own_crop_and_flip(device):
    draw, pixels = random.Random(0), Pixels()
    planes = list(np.random.default_rng(0).integers(0, 256, (3, 90, 120), np.uint8))
    look = Look(Shape(120, 90), Encoding("bt709", False, 8))
    frames = []
    for index in range(40):
        roi = [draw.uniform(0, 0.4), draw.uniform(0, 0.4), draw.uniform(0.05, 0.6), draw.uniform(0.05, 0.6)]
        canvas = plan_canvas(look.shape, Entry(""), parse_settings({"size": "33x20", "roi": roi}).clips.geometry)
        frames.append((planes, look, replace(canvas, flipped=bool(index % 2))))
    for index, result in enumerate(finish(device, pixels, frames)):
        (alone,) = finish(device, pixels, [(planes, look, replace(frames[index][2], flipped=False))])
        assert np.abs(result.astype(int) - (alone[:, ::-1] if index % 2 else alone)).max() <= index % 2


def test_half_floats_are_rounded_as_numpy_does(device):
    planes = [np.arange(2**16, dtype=np.uint16).reshape(256, 256)] * 3
    look = Look(Shape(256, 256), Encoding("rgb", True, 16))
    frame = (planes, look, plan_canvas(look.shape, Entry(""), parse_settings({"size": "source"}).clips.geometry))
    pixels = Pixels(dtype="float32", mean=(100, 0, 128), std=(1, 1e6, 1e-3))
    with np.errstate(over="ignore"):
        expected = finish(device, pixels, [frame]).astype(np.float16)
    assert np.array_equal(finish(device, replace(pixels, dtype="float16"), [frame]), expected)


def test_the_cpu_kernel_is_compiled_once_for_a_machine(folder, tmp_path):
    """Three processes start together, with an empty cache and a home that cannot be written."""
    code = f"""import sys, vidray
clip = next(vidray.read_video({str(folder / "cat/0.mp4")!r}, device="cpu"))
assert "numba" not in sys.modules
print(clip.frames.sum())"""
    variables = os.environ | {"TMPDIR": str(tmp_path), "HOME": "/proc/none", "XDG_CACHE_HOME": ""}
    variables["NUMBA_DISABLE_JIT"] = "1"  # which is meant for the user's own code
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", code], env=variables, **pipes) for _ in range(3)]
    sums, notices = zip(*(process.communicate() for process in processes), strict=True)
    assert [process.returncode for process in processes] == [0, 0, 0], notices
    assert sorted(b"compiles code for this machine" in notice for notice in notices) == [False, False, True]
    assert len(set(sums)) == 1


@pytest.mark.parametrize("module", ["vidray.video.cpu.kernel", "vidray.video.cuda.nvdec.direct.callbacks"])
def test_the_caches_key_covers_every_module_that_the_compiled_code_imports(module):
    code = f"""import pathlib, sys, {module}
print(*(name for name, one in sys.modules.items() if name.startswith("vidray.") and not hasattr(one, "__path__")))"""
    imported = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert module in imported
    assert set(imported) - {"vidray.version"} <= imported_sources(module).keys()


def compile_errors(source):
    folders = find_spec("nvidia").submodule_search_locations
    library = max(path for folder in folders for path in Path(folder).glob("*/lib/libnvrtc.so.*"))
    for builtins in library.parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(builtins)
    nvrtc, program, size = ctypes.CDLL(library), ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"resize.cu", 0, None, None)
    status = nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"--gpu-architecture=sm_80"))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    return status, log.value.decode()


@pytest.mark.parametrize(
    "kind", [(1, "uint8", "linear"), (2, "float16", "cubic"), (1, "float32", "lanczos"), (2, "uint8", "nearest")]
)
def test_the_cuda_kernel_compiles_and_its_structures_have_the_hosts_sizes(kind):
    check = 'static_assert(sizeof(Recipe) == {} && sizeof(Frame) == {}, "size");'
    assert compile_errors(kernel_source(*kind) + check.format(RECIPE.itemsize, FRAME.itemsize)) == (0, "")
    assert compile_errors(kernel_source(*kind) + check.format(RECIPE.itemsize + 4, FRAME.itemsize))[0]


@pytest.mark.gpu
def test_the_cards_limits_are_those_that_pynvvideocodec_reports():
    nvc = pytest.importorskip("PyNvVideoCodec", reason="it comes with the extra [benchmark]")

    names = ["H264", "HEVC", "AV1", "VP9", "VP8", "MPEG4", "MPEG2", "MPEG1", "JPEG"]
    assert list(map(nvc.cudaVideoCodec, card.CODECS.values())) == [getattr(nvc.cudaVideoCodec, name) for name in names]
    for codec, chroma, bits in [("h264", "420", 8), ("hevc", "444", 10), ("h264", "444", 10)]:
        kind = nvc.cudaVideoCodec(card.CODECS[codec]), getattr(nvc.cudaVideoChromaFormat, chroma)
        theirs, ours = nvc.GetDecoderCaps(0, *kind, bits), card.capabilities(0, codec, chroma, bits)
        limits = [ours.is_supported, ours.min_width, ours.min_height, ours.max_width, ours.max_macroblocks]
        assert limits == [theirs[name] for name in ("supported", "width_min", "height_min", "width_max", "mb_num_max")]
    assert card.count_engines(0) >= 1
    assert card.least_free_bytes() > 100e6


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize(("interpolation", "channels"), [("nearest", 3), ("linear", 1), ("cubic", 3)])
def test_finished_frames_are_resized_again_as_pillow_does(interpolation, channels, dtype):
    from PIL import Image

    from vidray.plan.geometry import Canvas
    from vidray.settings import Pixels
    from vidray.video.cpu.resizer import resize_again

    levels = np.random.default_rng(0).integers(64, 192, (2, 30, 40, channels))
    levels[:, 0, :2, 0] = 0, 255  # so that no overshoot is clamped
    scale, offset = (1, 0) if dtype == "uint8" else (1 / 64, -2)
    canvas = Canvas((16, 14), (16, 14), "stretch", False)
    resized = resize_again((levels * scale + offset).astype(dtype), canvas, Pixels(interpolation))
    resample = {"nearest": Image.NEAREST, "linear": Image.BILINEAR, "cubic": Image.BICUBIC}[interpolation]
    expected = np.asarray(Image.fromarray(levels[1, ..., -1].astype(np.float32)).resize((16, 14), resample))
    assert resized.dtype == dtype
    assert np.abs((resized[1, ..., -1].astype(np.float32) - offset) / scale - expected).max() < 0.6

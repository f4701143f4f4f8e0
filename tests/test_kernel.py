"""NVRTC compiles the kernel without a GPU."""

import ctypes
import sys
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import pytest

from vidray.video.cuda.kernel import OUTPUT_TYPES, SAMPLE_TYPES, kernel_source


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


@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is built for Linux")
@pytest.mark.parametrize(("sample_bytes", "dtype"), list(product(SAMPLE_TYPES, OUTPUT_TYPES)))
def test_the_kernel_compiles_and_its_plan_has_the_hosts_size(sample_bytes, dtype):
    from vidray.video.cuda.kernel import _RECIPE_WORDS

    check = 'static_assert(sizeof(Recipe) == 4 * {}, "size");'
    assert compile_errors(kernel_source(sample_bytes, dtype) + check.format(_RECIPE_WORDS)) == (0, "")
    assert compile_errors(kernel_source(sample_bytes, dtype) + check.format(_RECIPE_WORDS + 1))[0]

"""Compile a function once for each machine, and load it in later processes without Numba.

Numba's own cache does not fit. It goes by the source's path, which differs for each job that is submitted to Ray, and
using it means importing Numba, which would double the time to a process's first frame.
"""

import fcntl
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import xxhash

from ... import pulse
from ...errors import JobError

_SYMBOL = "vidray_function"
_PACKAGE_FOLDER = Path(__file__).parents[2]
_OWN_SOURCES = ("video/native/machine_code.py", "video/native/primitives.py")
_CHECKSUM_BYTES = 8
_loading = threading.Lock()
# A child has none of the threads that may have held it.
os.register_at_fork(after_in_child=lambda: globals().update(_loading=threading.Lock()))


def load_function(name: str, sources: tuple[str, ...]) -> int:
    """The address of `module:function`, as a C function of 64-bit integers.

    It is compiled again when one of the `sources` changes. They are paths within the package.
    """
    with pulse.expected(False), _loading:
        try:
            return _load(name, sources)[0]
        except Exception as error:  # whatever Numba or LLVM raises, no video is to blame
            raise JobError(f"{name} cannot be compiled or loaded: {error!r}; reinstall numba") from error


@cache
def _load(name: str, sources: tuple[str, ...]) -> tuple[int, Any]:
    """The address, and the engine that owns its memory."""
    import llvmlite
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    processor = llvm.get_host_cpu_name()
    features = llvm.get_host_cpu_features().flatten()
    machine = llvm.Target.from_default_triple().create_target_machine(processor, features, opt=3, jit=True)
    texts = [(_PACKAGE_FOLDER / path).read_bytes() for path in sources + _OWN_SOURCES]
    key = xxhash.xxh3_64_hexdigest(repr((name, texts, llvmlite.__version__, processor, features)).encode())
    code = _cached(f"code-{key}.o", lambda: _compile(name, llvm, machine))

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine.get_function_address(_SYMBOL), engine


def _compile(name: str, llvm: Any, machine: Any) -> bytes:
    from .primitives import as_c_function

    compiled = as_c_function(resolve_name(name))
    module = llvm.parse_assembly(compiled.inspect_llvm())
    for function in module.functions:
        if function.name == compiled.native_name:
            function.name = _SYMBOL
        elif not function.is_declaration:
            function.linkage = "internal"
    # With all else internal, this drops the paths on which Numba would report errors through Python.
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


def _cached(name: str, make: Callable[[], bytes]) -> bytes:
    """The file from a cache folder, or else made and saved. With no folder to write in, each process makes its own."""
    folders = list(_cache_folders())
    code = _read_any(folders, name)
    if code:
        return code
    with _alone(folders, name):
        code = _read_any(folders, name)
        if code:  # another process made it meanwhile
            return code
        code = make()
        for folder in folders:
            with suppress(OSError):
                with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
                    file.write(xxhash.xxh3_64_digest(code) + code)
                os.replace(file.name, folder / name)
        return code


def _cache_folders() -> Iterator[Path]:
    """A container may have no home to write in, and a temporary folder may not outlast a restart, so both are used."""
    home_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for parent, name in ((tempfile.gettempdir, f"vidray-cache-{os.getuid()}"), (lambda: home_cache, "vidray")):
        with suppress(OSError):
            folder = Path(parent(), name)
            folder.mkdir(0o700, parents=True, exist_ok=True)
            status = folder.lstat()
            if status.st_uid == os.getuid() and not status.st_mode & 0o022:  # code that others could write is not run
                yield folder


def _read_any(folders: list[Path], name: str) -> bytes | None:
    for folder in folders:
        with suppress(OSError):
            data = (folder / name).read_bytes()
            checksum = data[:_CHECKSUM_BYTES]
            code = data[_CHECKSUM_BYTES:]
            if checksum == xxhash.xxh3_64_digest(code):
                return code
    return None


@contextmanager
def _alone(folders: list[Path], name: str) -> Iterator[None]:
    """The actors of a job start together, and only one should compile."""
    with ExitStack() as afterwards:
        with suppress(OSError, IndexError):
            lock = afterwards.enter_context(open(folders[0] / f"{name}.lock", "w"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            afterwards.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # closing would not, if a child was forked meanwhile
        yield

"""Compile a function once for each machine, and load it in later processes without Numba.

Numba's own cache does not fit. It goes by the source's path, which differs for each job that is submitted to Ray, and
using it means importing Numba, which would double the time to a process's first frame.
"""

import fcntl
import logging
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import metadata
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import xxhash

from ... import pulse
from ...errors import JobError
from ...machine import search_path_variables

SYMBOL_PREFIX = "vidray_"
_COMPILER = f"{__package__}.compiler"
_PACKAGE_HOME = Path(__file__).parents[3]
_OWN_IMPORT = re.compile(r"^ *from (\.[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_QUIET_SECONDS = 1
_CHECKSUM_BYTES = 8
_loading = threading.Lock()
# A child has none of the threads that may have held it.
os.register_at_fork(after_in_child=lambda: globals().update(_loading=threading.Lock()))


def load_functions(module: str, *names: str) -> dict[str, int]:
    """The addresses of a module's functions, as C functions of 64-bit integers."""
    with pulse.expected(False), _loading:
        try:
            return _load(module, names)[0]
        except Exception as error:  # whatever Numba or LLVM raises, no video is to blame
            raise JobError(f"{module} cannot be compiled or loaded: {error}; reinstall numba") from error


def host_machine() -> tuple[Any, str]:
    """LLVM's description of this processor, and the same as text."""
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    processor = llvm.get_host_cpu_name()
    features = llvm.get_host_cpu_features().flatten()
    machine = llvm.Target.from_default_triple().create_target_machine(processor, features, opt=3, jit=True)
    return machine, f"{processor} {features}"


def imported_sources(*modules: str) -> dict[str, str]:
    """The text of these modules, and of all in the package that they import, however indirectly."""
    texts: dict[str, str] = {}
    unread = list(modules)
    while unread:
        name = unread.pop()
        path = _PACKAGE_HOME.joinpath(*name.split("."))
        file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        if name not in texts and file.exists():
            texts[name] = file.read_text("utf-8")
            for relative, imported in _OWN_IMPORT.findall(texts[name]):
                source = resolve_name(relative, name if path.is_dir() else name.rpartition(".")[0])
                unread += [source, *(f"{source}.{word}" for word in re.findall(r"\b[a-z_]+\b", imported))]
    return texts


@cache
def _load(module: str, names: tuple[str, ...]) -> tuple[dict[str, int], Any]:
    """The addresses, and the engine that owns their memory."""
    from llvmlite import binding as llvm

    machine, processor = host_machine()
    versions = list(map(metadata.version, ("numba", "llvmlite")))
    key = repr((module, names, sorted(imported_sources(module, _COMPILER).items()), versions, processor))
    code = _cached(f"code-{xxhash.xxh3_64_hexdigest(key.encode())}.o", lambda: _compile(module, names))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return {name: engine.get_function_address(SYMBOL_PREFIX + name) for name in names}, engine


def _compile(module: str, names: tuple[str, ...]) -> bytes:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    notice = "vidray compiles code for this machine, once; `vidray doctor` does that ahead of time"
    slow = threading.Timer(_QUIET_SECONDS, logging.getLogger("vidray").warning, [notice])
    slow.start()
    try:
        command = [sys.executable, "-P", "-m", _COMPILER, module, *names]
        result = subprocess.run(command, env=variables | search_path_variables(), capture_output=True)
    finally:
        slow.cancel()
    if result.returncode:
        raise RuntimeError(result.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    return result.stdout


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

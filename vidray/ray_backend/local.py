"""Start and end Ray so that a stop at any moment neither crashes the driver nor leaves a process behind."""

import atexit
import logging
import os
import shutil
import signal
import site
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

import psutil
import ray

from ..errors import JobError
from ..machine import search_path_variables, usable_cores
from . import private

_PACKAGE = Path(__file__).parents[1]
_SMALL_OBJECT_STORE = 256 << 20  # a job without a model sends only paths and counts through it


@contextmanager
def ray_session(address: str, stay: bool, moves_clips: bool) -> Iterator[None]:
    """Start Ray here if the address is "local", else join it. Unless it is to stay, leave it afterwards."""
    options: dict[str, Any] = {"address": address, "logging_level": logging.ERROR, "log_to_driver": stay}
    # Ray's core prints to the terminal whatever the logging level, such as a needless error for each actor.
    defaults = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_BACKEND_LOG_LEVEL": "fatal"}
    variables = {name: os.environ.get(name, value) for name, value in defaults.items()}
    variables |= search_path_variables()
    with ExitStack() as afterwards:
        if not stay:
            afterwards.callback(_shut_down)
        with stop_deferred(), ExitStack() as starting:
            if address == "local":
                options["include_dashboard"] = False
                options["num_cpus"] = usable_cores()  # Ray's own count overlooks a batch scheduler's limit
                if not starting.enter_context(private.without_dashboard()):
                    options["runtime_env"] = {"env_vars": {"HOME": str(Path.home())}}
                    variables |= {"HOME": _home_of_a_known_cluster(), "PYTHONUSERBASE": site.getuserbase()}
                if not stay:
                    starting.enter_context(_children_deaf_to_sigterm())
                    options["object_store_memory"] = None if moves_clips else _SMALL_OBJECT_STORE
            elif "RAY_JOB_CONFIG_JSON_ENV_VAR" not in os.environ:  # a submitted job brings its own code
                options["runtime_env"] = {"py_modules": [str(_PACKAGE)]}
            _init(options, variables)
        yield


def _init(options: dict[str, Any], variables: Mapping[str, str]) -> None:
    saved = {name: os.environ.get(name) for name in variables}
    on_exception = sys.excepthook
    os.environ.update(variables)
    try:
        with warnings.catch_warnings(action="ignore"), _muted():
            ray.init(**options)
    except Exception as error:  # Ray raises plain ones too
        address = options["address"]
        raise JobError(f"cannot {'start' if address == 'local' else 'reach'} Ray at {address}: {error}") from None
    finally:
        for name, value in saved.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})
        sys.excepthook = on_exception


def _home_of_a_known_cluster() -> str:
    """Ray's head asks no cloud metadata address if its home folder has this file."""
    home = tempfile.mkdtemp(prefix="vidray-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    token_folder = Path.home() / ".ray"
    if token_folder.exists():
        Path(home, ".ray").symlink_to(token_folder)
    return home


@contextmanager
def _children_deaf_to_sigterm() -> Iterator[None]:
    """A signal to the whole process group would end Ray under the driver, which then could not stop its actors."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _muted() -> Iterator[None]:
    """Ray's core greets on the terminal before any logging level applies. Its failures come as exceptions."""
    saved = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@contextmanager
def stop_deferred() -> Iterator[None]:
    """Hold back one Ctrl-C or SIGTERM, since Ray's core crashes when it is interrupted. A second goes through."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    installed = {stop: signal.getsignal(stop) for stop in (signal.SIGINT, signal.SIGTERM)}
    handlers = {stop: handler for stop, handler in installed.items() if callable(handler)}
    held: list[int] = []

    def hold(stop: int, frame: FrameType | None) -> None:
        if held:
            handlers[signal.Signals(stop)](stop, frame)
        held.append(stop)

    with ExitStack() as restore:
        for stop, handler in handlers.items():
            restore.callback(signal.signal, stop, handler)
            signal.signal(stop, hold)
        if signal.SIGTERM in handlers:
            restore.enter_context(private.without_sigterm_handlers())
        yield
    if held:
        signal.raise_signal(held[0])


def _shut_down() -> None:
    """Leave Ray, and end all that it started here.

    Ray ends only its own children. A raylet that takes over a second is killed, and its agents and workers then call
    the dead cluster for a minute.
    """
    with stop_deferred(), private.ending_at_once(_kill_descendants):
        try:
            private.end_executors()
        finally:
            ray.shutdown()


def _kill_descendants(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        parent.suspend()  # so that it starts no more
        for child in parent.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()

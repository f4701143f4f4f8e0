"""Every touch of Ray's private parts. Where a release lacks a part, it is left alone.

A touch belongs here only if it keeps a local Ray from asking outside addresses, or if a job is wrong or leaves
processes behind without it. Seconds of start-up are no reason.
"""

import inspect
import pkgutil
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

_NODE = "ray._private.node:Node"
_FETCHERS = ("ray.data._internal.block_batching", "ray.data._internal.util")
_EXECUTOR = "ray.data._internal.execution.streaming_executor"
_EXECUTOR_SECONDS = 30
_FETCHER_SECONDS = 2


def _find(path: str) -> Any:
    with suppress(ImportError, AttributeError):
        return pkgutil.resolve_name(path)
    return None


@contextmanager
def _replaced(owner_path: str, **parts: Any) -> Iterator[bool]:
    """Replace those of the parts that exist, and say whether all did."""
    owner = _find(owner_path)
    present = {name: part for name, part in parts.items() if hasattr(owner, name)}
    with ExitStack() as restore:
        for name, part in present.items():
            restore.callback(setattr, owner, name, inspect.getattr_static(owner, name))
            setattr(owner, name, part)
        yield len(present) == len(parts)


def _skip(*_arguments: object, **_options: object) -> None:
    pass


@contextmanager
def without_dashboard() -> Iterator[bool]:
    """Its process starts even when it is switched off, and asks cloud metadata addresses who hosts it."""
    with _replaced(_NODE, start_api_server=_skip) as is_gone:
        yield is_gone


@contextmanager
def without_sigterm_handlers() -> Iterator[None]:
    """Ray would put in two of its own: one exits, and one aborts after 3 s.

    See test_a_stop_while_the_driver_waits_for_a_slow_raylet.
    """
    with (
        _replaced("ray._private.utils", set_sigterm_handler=_skip),
        _replaced("ray._private.ray_constants", RAY_DISABLE_FAILURE_SIGNAL_HANDLER=True),
    ):
        yield


@contextmanager
def ending_at_once(before: Callable[[int], None]) -> Iterator[None]:
    """Have a shutdown call `before` with the id of each process that Ray started, and then kill it without grace.

    See test_a_stalled_ray_leaves_no_process_behind.
    """
    kill_all = _find(f"{_NODE}.kill_all_processes")

    def kill(node: Any, **_: object) -> None:
        for _kind, process in getattr(node, "live_processes", list)():
            before(process.pid)
        kill_all(node, check_alive=False)

    with _replaced(_NODE, kill_all_processes=kill):
        yield


def end_executors() -> None:
    """Ray Data waits only 2 s for its thread. One that finds Ray gone ends the driver, or starts another Ray.

    See test_ray_outlives_a_slow_step_of_its_scheduler.
    """
    executor = _find(f"{_EXECUTOR}:StreamingExecutor")
    threads: list[Any] = [thread for thread in threading.enumerate() if executor and isinstance(thread, executor)]
    for thread in threads:
        with suppress(TypeError, AttributeError):
            thread.shutdown(force=False)
        thread.join(_EXECUTOR_SECONDS)
    for thread in threading.enumerate():  # those that fetched its batches notice the end only on their next look
        module = getattr(getattr(thread, "_target", None), "__module__", None) or ""
        if module.startswith(_FETCHERS) and thread.name != "Prefetcher":  # which sleeps for good
            thread.join(_FETCHER_SECONDS)

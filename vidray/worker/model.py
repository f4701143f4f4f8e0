"""The user's model: find its class, make it, and call it."""

import os
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ..clip import Batch
from ..errors import JobError, UsageError
from ..format.schema import Fields
from ..redaction import scrub
from ..settings import ModelOptions, StoredSettings
from .model_results import BadResult, read_result, require_same

Result = tuple[Fields, list[dict[str, Any]]]  # the fields' kinds, and each clip's values
CallModel = Callable[[Batch], Result]
_FILE_MODULE = "_vidray_model"


@dataclass(frozen=True)
class ModelCode:
    """Either a class, or a file's text with a class's name in it. The text needs no shared disk."""

    name: str
    given: type | None = None
    path: str = ""
    text: bytes = b""

    def load(self) -> Any:
        if self.given:
            return self.given
        folder = os.path.dirname(self.path)
        if folder not in sys.path:
            sys.path.append(folder)
        module = sys.modules[_FILE_MODULE] = ModuleType(_FILE_MODULE)
        module.__file__ = self.path
        exec(compile(self.text, self.path, "exec", dont_inherit=True), vars(module))
        return pkgutil.resolve_name(f"{_FILE_MODULE}:{self.name}")


def find_model(options: ModelOptions) -> tuple[ModelOptions, ModelCode | None]:
    """The options with the model's name and version, which are recorded, in place of where to find it."""
    asked = options.model
    if not asked:
        return options, None
    try:
        code = ModelCode(asked.__name__, asked) if isinstance(asked, type) else _code_of(asked)
        found = code.load()
    except (Exception, SystemExit) as error:
        raise UsageError(f"--model {asked} cannot be imported: {type(error).__name__}: {error}") from error
    if not isinstance(found, type) or not any("__call__" in vars(base) for base in found.__mro__):
        raise UsageError(f"--model {asked} must be a class with a __call__ method")
    version = getattr(found, "version", None)
    return replace(options, model=found.__name__, model_version=None if version is None else str(version)), code


def _code_of(asked: str) -> ModelCode:
    where, _, name = asked.rpartition(":")
    if where.endswith(".py"):
        path = Path(where).expanduser().absolute()
        return ModelCode(name, None, str(path), path.read_bytes())
    if os.getcwd() not in sys.path:  # the installed command, unlike `python -m`, does not look there
        sys.path.append(os.getcwd())
    return ModelCode(name, pkgutil.resolve_name(asked))


class LoadedModel:
    """An instance of the user's class, whose results are checked."""

    def __init__(
        self, code: ModelCode, settings: StoredSettings, on_gpu: bool, agree: Callable[[Fields], Fields]
    ) -> None:
        """`agree` takes a call's fields, and gives those of the job's first call."""
        self._options = settings.model
        self._rules = settings.clips.contents.keep or ()
        self._batch_size = settings.output.batch_size
        self._on_gpu = on_gpu
        self._agree = agree
        self._fields: Fields | None = None
        try:
            self._model = code.load()(**self._options.model_option or {})
        except (Exception, SystemExit) as error:
            raise self._failure("could not be made", error) from None

    def __call__(self, batch: Batch) -> Result:
        sources = ", ".join(dict.fromkeys(batch.sources))
        try:
            result = self._model(replace(batch, frames=self._stacked(batch.frames)))
            fields, values = read_result(result, len(batch), self._rules, self._fields or {})
            if self._fields is None:
                self._fields = self._agree(fields)
            require_same(fields, self._fields)
        except BadResult as error:
            raise JobError(f"the model {self._options.model} {error}, on {sources}", resumable=False) from None
        except (Exception, SystemExit) as error:
            raise self._failure(f"failed on {sources}", error) from None
        return self._fields, values

    def _stacked(self, clips: list[np.ndarray]) -> Any:
        if not self._on_gpu:
            return np.stack(clips)
        cupy = import_module("cupy")
        frames = cupy.empty((len(clips), *clips[0].shape), clips[0].dtype)
        for target, clip in zip(frames, clips, strict=True):
            target.set(clip)
        cupy.cuda.get_current_stream().synchronize()  # the model may use a stream of its own
        return frames

    def _failure(self, what: str, error: BaseException) -> JobError:
        # PyTorch, CuPy and the others share no base class for it.
        if isinstance(error, MemoryError) or re.search("OutOfMemory|ResourceExhausted", type(error).__name__):
            what += f"; it is out of memory, so lower --batch-size from {self._batch_size}"
        users_frames = error.__traceback__.tb_next if error.__traceback__ else None
        trace = scrub("".join(traceback.format_exception(type(error), error, users_frames)), self._options.model_option)
        return JobError(f"the model {self._options.model} {what}\n{trace.rstrip()}")

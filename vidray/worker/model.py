"""The user's model: find its class, make it, and call it."""

import inspect
import os
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ..clip import Clip, batch_of
from ..errors import JobError, UsageError
from ..extract.events import ModelError
from ..extract.steps import Answer
from ..format.schema import Fields
from ..redaction import scrub
from ..settings import ModelOptions, StoredSettings
from .model_results import BadResult, read_result, require_same

Result = tuple[Fields, list[Answer]]  # the fields' kinds, and each clip's values
CallModel = Callable[[list[Clip], float], Result]  # also takes when their work unit began
_ERRORS_IN_A_ROW_MOST = 32
_CAUSE_CHARACTERS = 500
_CONCURRENCY_MOST = 1024
_FILE_MODULE = "_vidray_model"


@dataclass(frozen=True)
class ModelCode:
    """Either a class, or a file's text with a class's name in it. The text needs no shared disk."""

    name: str
    given: type | None = None
    path: str = ""
    text: bytes = b""
    concurrency: int = 1  # calls at once, in each of its processes
    on_gpu: bool = True  # in a job on the GPU
    running_options: Mapping[str, Any] = field(default_factory=dict, repr=False)  # not recorded, and free to change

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
    given = dict(options.model_option or {})
    _require_fitting_options(found, given)
    running = {name: given.pop(name) for name in _running_option_names(found) if name in given}
    running |= {
        name: value for name, value in getattr(found, "_options_from_the_driver", dict)().items() if name not in given
    }
    concurrency = running.get("concurrency", getattr(found, "concurrency", 1))
    if not isinstance(concurrency, int) or not 1 <= concurrency <= _CONCURRENCY_MOST:
        raise UsageError(
            f"a model's concurrency must be a whole number from 1 to {_CONCURRENCY_MOST}, not {concurrency!r}"
        )
    code = replace(code, concurrency=concurrency, on_gpu=bool(getattr(found, "on_gpu", True)), running_options=running)
    version = getattr(found, "version", None)
    return ModelOptions(found.__name__, given or None, None if version is None else str(version)), code


def _require_fitting_options(model: type, options: dict[str, Any]) -> None:
    try:
        inspect.signature(model).bind(**options)
    except TypeError as error:
        raise UsageError(f"the model {model.__name__} cannot be made with these --model-option: {error}") from None
    except ValueError:  # its class is compiled, and does not tell
        return


def _running_option_names(model: type) -> list[str]:
    return [*getattr(model, "_running_options", ()), *(["concurrency"] if hasattr(model, "concurrency") else ())]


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
        self._on_gpu = on_gpu and code.on_gpu
        self._agree = agree
        self._arguments = {**(self._options.model_option or {}), **code.running_options}
        self._fields: Fields | None = None
        self._errors_in_a_row: list[int] = []  # each clip's video_id
        try:
            self._model = code.load()(**self._arguments)
        except (Exception, SystemExit) as error:
            raise self._failure("could not be made", error) from None

    def __call__(self, clips: list[Clip]) -> Result:
        """Where it raises, each clip is tried alone, so that one bad clip costs no other."""
        outcome = self._answer(clips)
        if not isinstance(outcome, ModelError):
            answers: list[Answer] = list(outcome)
        elif len(clips) == 1:
            answers = [self._count(outcome, clips[0])]
        else:
            answers = [answer for clip in clips for answer in self([clip])[1]]
        return self._fields or {}, answers

    def _answer(self, clips: list[Clip]) -> list[dict[str, Any]] | ModelError:
        sources = ", ".join(dict.fromkeys(clip.source for clip in clips))
        try:
            result = self._model(batch_of(clips, self._stacked(clips), np.zeros(len(clips), bool)))
            fields, values = read_result(result, len(clips), self._rules, self._fields or {})
            if self._fields is None:
                self._fields = self._agree(fields)
            require_same(fields, self._fields)
        except BadResult as error:
            raise JobError(f"the model {self._options.model} {error}, on {sources}", resumable=False) from None
        except JobError:  # as when the server that it asks is away
            raise
        except (Exception, SystemExit) as error:
            if _is_out_of_memory(error):
                raise self._failure(f"failed on {sources}", error) from None
            cause = scrub(f"{type(error).__name__}: {error}", self._arguments)
            return ModelError(" ".join(cause.split())[:_CAUSE_CHARACTERS], self._traceback(error))
        self._errors_in_a_row = []
        return values

    def _count(self, error: ModelError, clip: Clip) -> ModelError:
        """Many errors in a row are the model's fault, unless they are all of one video."""
        in_a_row = self._errors_in_a_row
        in_a_row.append(clip.video_id)
        if len(in_a_row) >= _ERRORS_IN_A_ROW_MOST and len(set(in_a_row)) > 1:
            what = f"raised on {len(in_a_row)} clips in a row, the last of {clip.source}"
            raise JobError(f"the model {self._options.model} {what}\n{error.traceback}")
        return error

    def _stacked(self, whole_clips: list[Clip]) -> Any:
        clips = [clip.frames for clip in whole_clips]
        if not self._on_gpu:
            return np.stack(clips)
        cupy = import_module("cupy")
        frames = cupy.empty((len(clips), *clips[0].shape), clips[0].dtype)
        for target, clip in zip(frames, clips, strict=True):
            target.set(clip)
        cupy.cuda.get_current_stream().synchronize()  # the model may use a stream of its own
        return frames

    def _failure(self, what: str, error: BaseException) -> JobError:
        if _is_out_of_memory(error):
            what += f"; it is out of memory, so lower --batch-size from {self._batch_size}"
        return JobError(f"the model {self._options.model} {what}\n{self._traceback(error)}")

    def _traceback(self, error: BaseException) -> str:
        users_frames = error.__traceback__.tb_next if error.__traceback__ else None
        return scrub("".join(traceback.format_exception(type(error), error, users_frames)), self._arguments).rstrip()


def _is_out_of_memory(error: BaseException) -> bool:
    """PyTorch, CuPy and the others share no base class for it."""
    return isinstance(error, MemoryError) or bool(re.search("OutOfMemory|ResourceExhausted", type(error).__name__))

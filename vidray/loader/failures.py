"""Name each bad video once, and stop a loader that reads nothing or too little."""

import warnings

from ..errors import JobError
from .feed import Prepared
from .samples import Samples

_FIRST_SAMPLES = 100  # if all of these fail, the list is at fault


class Failures:
    def __init__(self, samples: Samples, most: int | None) -> None:
        self.causes: dict[str, str] = {}  # by source
        self._samples = samples
        self._most = most
        self._failed_ids: set[int] = set()
        self._failed_samples = 0
        self._warned_of: set[tuple[str, bool]] = set()
        self._has_good_sample = False

    def note(self, batch: Prepared) -> None:
        for video_id, cause, is_failure in batch.problems:
            source = self._samples.source(video_id)
            if is_failure:
                self.causes[source] = cause
                self._failed_ids.add(video_id)
                self._failed_samples += 1
            if (source, is_failure) not in self._warned_of:
                self._warned_of.add((source, is_failure))
                outcome = "; its samples are marked in is_padding" if is_failure else ""
                warnings.warn(f"{source}: {cause}{outcome}", stacklevel=5)
        self._has_good_sample |= batch.good_samples > 0
        self._require_few()

    def _require_few(self) -> None:
        if not self.causes:
            return
        example = "such as {}: {}".format(*next(iter(self.causes.items())))
        have_all_failed = len(self._failed_ids) == len(self._samples.entries)
        if not self._has_good_sample and (self._failed_samples >= _FIRST_SAMPLES or have_all_failed):
            raise JobError(f"the first {self._failed_samples} samples all failed, {example}", resumable=False)
        if self._most is not None and len(self._failed_ids) > self._most:
            raise JobError(f"more than {self._most} videos failed (max_failures), {example}", resumable=False)

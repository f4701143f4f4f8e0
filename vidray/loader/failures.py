"""Name each bad video once, and stop a loader that reads nothing or too little."""

import warnings

from ..errors import JobError
from ..plan.sampling import spread
from ..storage.outages import add_control, add_readable_controls
from .prefetcher import SampleOutcome
from .samples import SampleTable

_FILES_IN_A_ROW_MOST = 100


class Failures:
    """A loader's record of its bad videos."""

    def __init__(self, samples: SampleTable, most: int | None) -> None:
        self.causes: dict[str, str] = {}  # by source
        self._samples = samples
        self._most = most
        self._failed_ids: set[int] = set()
        self._warned_of: set[tuple[str, bool]] = set()
        self._has_read_a_file = False
        # Since the last good sample:
        self._ids_in_a_row: set[int] = set()
        self._files_in_a_row: dict[str, bool] = {}  # whether each could at least be probed

    def note(self, outcomes: list[SampleOutcome]) -> None:
        """Take in a batch's samples. Raises JobError if the batch must not be handed out."""
        good = next((outcome for outcome in outcomes if outcome.decoded), None)
        if good and not self._has_read_a_file:
            self._has_read_a_file = True
            add_control(self._samples.locations([good.video_id])[0])  # for workers that start later
        for outcome in outcomes:
            if outcome.decoded:
                self._ids_in_a_row.clear()
                self._files_in_a_row.clear()
            else:
                self._note_failure(outcome)
            if outcome.problem:
                self._warn_once(outcome)

    def _note_failure(self, outcome: SampleOutcome) -> None:
        source = self._samples.source(outcome.video_id)
        example = f"such as {source}: {outcome.problem}"
        if not self._has_read_a_file:
            self._require_readable_file(example)
        self.causes[source] = outcome.problem or ""
        self._failed_ids.add(outcome.video_id)
        self._ids_in_a_row.add(outcome.video_id)
        self._files_in_a_row[source] = outcome.was_probed

        has_no_entry = len(self._ids_in_a_row) == len(self._samples.entries)
        has_no_file = len(self._files_in_a_row) == self._samples.file_ids.max() + 1 and not any(
            self._files_in_a_row.values()
        )
        if has_no_entry or has_no_file:
            raise JobError(f"all of the loader's videos failed, {example}", resumable=False)
        if len(self._files_in_a_row) >= _FILES_IN_A_ROW_MOST:
            raise JobError(f"{_FILES_IN_A_ROW_MOST} files in a row failed, {example}", resumable=False)
        if self._most is not None and len(self._failed_ids) > self._most:
            raise JobError(f"more than {self._most} videos failed (max_failures), {example}", resumable=False)

    def _require_readable_file(self, example: str) -> None:
        """A loader that starts or resumes during an outage has read nothing by which to tell that."""
        count = len(self._samples.entries)
        tried = self._samples.locations(spread(count, min(count, _FILES_IN_A_ROW_MOST)))
        if not add_readable_controls(tried):
            raise JobError(f"none of {len(tried)} videos from all over the list can be read, {example}")
        self._has_read_a_file = True

    def _warn_once(self, outcome: SampleOutcome) -> None:
        source = self._samples.source(outcome.video_id)
        if (source, not outcome.decoded) not in self._warned_of:
            self._warned_of.add((source, not outcome.decoded))
            consequence = "" if outcome.decoded else "; its samples are marked in is_padding"
            warnings.warn(f"{source}: {outcome.problem}{consequence}", stacklevel=5)

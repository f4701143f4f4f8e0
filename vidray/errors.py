"""What can go wrong, sorted by who has to act."""

from .redaction import without_secrets


class VidrayError(Exception):
    """Base of every error that vidray raises on purpose. The message is one line for the user."""

    def __str__(self) -> str:
        return str(without_secrets(super().__str__()))


class UsageError(VidrayError, ValueError):
    """The options, the inputs or the output cannot work as given."""


class VideoError(VidrayError):
    """One video cannot be read. A job records it and goes on."""


class JobError(VidrayError):
    """The job cannot go on, through no fault of a video. Running it again resumes it."""

    def __init__(self, message: str, *, resumable: bool = True) -> None:
        super().__init__(message)
        self.resumable = resumable  # False where the same command would only end the same way


class BadNode(JobError):
    """A node cannot do the work, or one of its cards cannot. Others may."""

    def __init__(self, message: str, node: str, card: str = "") -> None:
        super().__init__(message)
        self.node = node  # Ray's id
        self.card = card


class DatasetError(VidrayError):
    """A dataset is missing, unfinished, damaged or too new."""


class Mismatch(Exception):
    """A decoder's output is not what the packets promised. The video must be done again, straight through."""

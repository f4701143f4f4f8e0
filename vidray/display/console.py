"""Where vidray's lines go."""

import sys
from dataclasses import dataclass

from tqdm import tqdm

from ..redaction import without_secrets


@dataclass(frozen=True)
class Console:
    """Results go to standard output. All else goes to standard error, past any progress bar."""

    quiet: bool

    def tell(self, line: str) -> None:
        if not self.quiet:
            tqdm.write(without_secrets(line), sys.stderr)

    def warn(self, line: str) -> None:
        tqdm.write(f"Warning: {without_secrets(line)}", sys.stderr)

    def result(self, line: str) -> None:
        if not self.quiet:
            print(line, flush=True)

"""`vidray run`, as a script for `ray job submit`. It needs no installed vidray."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from vidray.cli import main

    sys.exit(main(["run", *sys.argv[1:]]))

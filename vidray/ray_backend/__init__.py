"""Ray Data. The only importer of Ray.

It imports none of its modules itself, so that Ray can be started before Ray Data is loaded, which takes a second.
"""

import os

# Read on import. Under `uv run`, Ray would upload the working directory and move the workers into the copy.
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")

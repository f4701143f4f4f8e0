"""Make release-1.0.zip, from a checkout of that release: PYTHONPATH=CHECKOUT:CHECKOUT/tests python THIS_FILE.

The videos are read from fsspec's memory store, so that the datasets name no machine's paths.
"""

import shutil
import tempfile
from pathlib import Path

import fsspec
from support.jobs import write_without_ray
from support.videos import encode

import vidray

assert vidray.__version__ == "1.0.0"
with tempfile.TemporaryDirectory() as scratch:
    place = Path(scratch)
    for index in range(5):
        encode(place / f"videos/{index}.mp4", frames=4 + 3 * index, size=(32, 24))
    rows = [f"{index}.mp4,{'cat' if index % 2 else 'dog'},{index * 0.04},caption {index}\n" for index in range(6)]
    (place / "videos/list.csv").write_text("path,label,start,caption\n" + "".join(rows))
    fsspec.filesystem("memory").put(f"{place}/videos/", "memory://old/", recursive=True)
    for name in ("safetensors", "webdataset"):
        options = {"size": 16, "sequence_length": 4, "batch_size": 2, "format": name}
        write_without_ray("memory://old/list.csv", place / name, **options)
    shutil.make_archive(str(Path(__file__).with_name("release-1.0")), "zip", place)

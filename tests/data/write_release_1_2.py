"""Make release-1.2.zip, from a checkout of that release: PYTHONPATH=CHECKOUT:CHECKOUT/tests python THIS_FILE.

The videos are read from fsspec's memory store, so that the datasets name no machine's paths. The lists have what that
release got wrong: a column of keys, a signed address, and whole numbers that are not their own ids.
"""

import shutil
import tempfile
from pathlib import Path

import fsspec
from support.jobs import write_without_ray
from support.models import Describer
from support.videos import encode

import vidray

assert vidray.__version__ == "1.2.0"
with tempfile.TemporaryDirectory() as scratch:
    place = Path(scratch)
    for index in range(4):
        encode(place / f"videos/{index}.mp4", frames=4 + 3 * index, size=(32, 24))
    encode(place / "videos/wide.mp4", frames=4, size=(32, 24), color_primaries=9)
    (place / "videos/list.csv").write_text(
        "path,label,end,caption,api_key\n"
        "0.mp4,dog,,plain,SECRET1\n"
        "1.mp4,cat,,plain,\n"
        "2.mp4,dog,,plain,\n"
        "3.mp4,cat,0.2,first,\n"
        "3.mp4,cat,0.4,second,\n"
        "nosuch://me:a/SECRET2@example.test/a.mp4,cat,,,\n"
    )
    (place / "videos/numbers.csv").write_text("path,label\n0.mp4,0\n1.mp4,2\n2.mp4,-1\n3.mp4?sig=SECRET4,2\n")
    fsspec.filesystem("memory").put(f"{place}/videos/", "memory://old/", recursive=True)
    options = {"size": 16, "sequence_length": 4, "batch_size": 2}
    model = {"model": Describer, "model_option": {"fail_on": "https://me:SECRET2@example.test/v1?api_key=SECRET3"}}
    write_without_ray("memory://old/list.csv", place / "webdataset", format="webdataset", **options)
    write_without_ray("memory://old/list.csv", place / "model", compress="jpeg", **model, **options)
    write_without_ray("memory://old/numbers.csv", place / "numbers", **options)
    vidray.remove(place / "numbers", video_ids=[0, 3])
    shutil.make_archive(str(Path(__file__).with_name("release-1.2")), "zip", place)

"""Make release-1.1.zip, from a checkout of that release: PYTHONPATH=CHECKOUT:CHECKOUT/tests python THIS_FILE.

The videos are read from fsspec's memory store, so that the datasets name no machine's paths. The list has what that
release got wrong: secrets in `extra`, a caption that it cut, and a row of totals that it took for an entry.
"""

import shutil
import tempfile
from pathlib import Path

import fsspec
from support.jobs import write_without_ray
from support.models import Describer
from support.videos import encode

import vidray

assert vidray.__version__ == "1.1.0"
with tempfile.TemporaryDirectory() as scratch:
    place = Path(scratch)
    for index in range(4):
        encode(place / f"videos/{index}.mp4", frames=4 + 3 * index, size=(32, 24))
    encode(place / "videos/hdr.mp4", frames=4, size=(32, 24), colorspace=9, color_primaries=9, color_trc=16)
    (place / "videos/list.csv").write_text(
        "path,label,end,caption\n"
        "0.mp4,dog,,ftp://me:SECRET1@example.test/a.jpg\n"
        '1.mp4,cat,,"see http://example.test/p?monkey=1&page=2, then go"\n'
        "2.mp4,dog,,plain\n"
        "3.mp4,cat,0.2,first\n"
        "3.mp4,cat,0.4,second\n"
        "Total,,0.6,\n"
    )
    fsspec.filesystem("memory").put(f"{place}/videos/", "memory://old/", recursive=True)
    options = {"size": 16, "sequence_length": 4, "batch_size": 2}
    model = {"model": Describer, "model_option": {"fail_on": "https://me:SECRET2@example.test/v1?api_key=SECRET3"}}
    write_without_ray("memory://old/list.csv", place / "webdataset", format="webdataset", **options)
    write_without_ray("memory://old/list.csv", place / "model", compress="jpeg", **model, **options)
    write_without_ray("memory://old/list.csv", place / "removed", **options)
    vidray.remove(place / "removed", "memory://old/2.mp4", [3])
    shutil.make_archive(str(Path(__file__).with_name("release-1.1")), "zip", place)

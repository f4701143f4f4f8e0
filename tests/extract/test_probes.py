"""The cache of probes."""

import os
import shutil

import pytest
from support.videos import encode

from vidray.errors import VideoError
from vidray.extract.probes import ProbeCache
from vidray.plan.entry import Entry
from vidray.settings import Corrections
from vidray.storage.location import Storage
from vidray.video.facts import Depth


def probed(cache, path):
    location = Storage().locate(path)
    with cache.holding(location):
        return cache.get(Entry(str(path)), location, Corrections(), Depth.TABLES)


def test_a_probe_serves_again_until_the_file_changes_even_with_its_old_mtime(tmp_path):
    cache, path = ProbeCache(expects_repeats=True), encode(tmp_path / "a.mp4", frames=8)
    first = probed(cache, path)
    assert probed(cache, path) is first
    before = path.stat()
    shutil.copyfile(encode(tmp_path / "b.mp4", frames=9), path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert len(probed(cache, path).timeline) == 9


def test_the_least_recently_used_probes_give_way(tmp_path):
    paths = [shutil.copy(encode(tmp_path / "0.mp4", frames=8), tmp_path / f"{name}.mp4") for name in "abc"]
    cache = ProbeCache(most_bytes=50_000, expects_repeats=True, warm_files=0)  # room for two
    a, b, _, _ = (probed(cache, paths[index]) for index in (0, 1, 0, 2))
    assert probed(cache, paths[0]) is a
    assert probed(cache, paths[1]) is not b


def test_a_failure_is_not_remembered(tmp_path):
    cache = ProbeCache(expects_repeats=True)
    with pytest.raises(VideoError, match="file not found"):
        probed(cache, tmp_path / "late.mp4")
    assert len(probed(cache, encode(tmp_path / "late.mp4", frames=8)).timeline) == 8

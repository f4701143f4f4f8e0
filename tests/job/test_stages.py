"""A dataset as the input of a later stage."""

import shlex
import shutil
from fractions import Fraction
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.jobs import content, write_without_ray
from support.models import Describer
from support.videos import encode

import vidray
from vidray.cli import main
from vidray.video.lane import Lane

RATES = st.sampled_from([4, 10, 16, Fraction(30000, 1001), 60])
PACE = st.one_of(st.fixed_dictionaries({"stride": st.integers(1, 5)}), st.fixed_dictionaries({"fps": RATES}))
LENGTH = st.one_of(
    st.fixed_dictionaries({"sequence_length": st.integers(2, 12)}, optional={"clips_per_video": st.integers(1, 3)}),
    st.fixed_dictionaries(
        {"max_frames": st.integers(2, 12), "overflow": st.sampled_from(["split", "first", "spread"])}
    ),
)
SPREAD = st.fixed_dictionaries({"frames_per_video": st.integers(1, 6)})
SAMPLING = st.one_of(st.builds(dict.__or__, PACE, LENGTH), SPREAD)


def numbers(dataset):
    return dataset.clips["frame_numbers"].to_pylist()


@pytest.fixture(scope="module")
def ranges(tmp_path_factory):
    """Of videos whose times are exact, rounded to the millisecond, and irregular."""
    place = tmp_path_factory.mktemp("rates")
    small = {"frames": 40, "size": (32, 32)}
    videos = [
        encode(place / "a.avi", "mpeg4", rate=30, **small),
        encode(place / "b.mkv", rate=Fraction(30000, 1001), **small),
        encode(place / "c.mp4", pts=lambda number: number + number // 7 * 2, **small),
    ]
    return [
        {"path": video, "start": start, "end": end} for video in videos for start, end in ((None, None), (0.31, 1.05))
    ]


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    place, names = tmp_path_factory.mktemp("stages"), count()
    return lambda inputs, **options: write_without_ray(inputs, place / str(next(names)), frames=False, **options)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(sampling=SAMPLING, spread=SPREAD, unit=st.sampled_from(["seconds", "frames"]))
def test_ranges_survive_a_chain_of_stages(sampling, spread, unit, ranges, stage):
    first = stage(ranges, **sampling)
    second = stage(first, range_unit=unit, **spread)
    every_frame = stage(second, max_frames=99, overflow="first")
    assert numbers(every_frame) == [list(range(*stretch)) for stretch in first.clips["stretch_frames"].to_pylist()]
    for clip, frames in zip(first, numbers(every_frame), strict=True):
        assert set(clip.frame_numbers) - {-1} <= set(frames)

    again = stage(first, **{name: value for name, value in sampling.items() if name != "clips_per_video"})
    assert numbers(again) == numbers(first)
    assert again.clips["stretch_frames"] == first.clips["stretch_frames"]


def test_each_stage_keeps_the_label_the_classes_and_the_newer_of_two_columns(folder, tmp_path):
    listed = [
        {"path": folder / name, "label": label, "caption": "old", "owner": "me"}
        for name, label in (("cat/1.mp4", "cat"), ("dog/broken.mp4", "ant"), ("dog/3.mp4", "fox"))
    ]
    options = {"size": 16, "classes": ["dog", "cat"], "batch_size": 4}
    scored = write_without_ray(listed, tmp_path / "scored", scores=True, **options)
    assert scored._reader.manifest["totals"]["padding_clips"]
    described = write_without_ray(tmp_path / "scored", tmp_path / "described", size=8, model=Describer, frames=False)
    last = write_without_ray(described[[4, 1]], tmp_path / "last", size=8)

    assert len(described.videos) == len(scored) == 5
    assert last.classes == ["dog", "cat"]
    assert [(clip.label, clip.label_id) for clip in last] == [("fox", -1), ("cat", 1)]
    extra = last[0].extra
    assert (extra["caption"], extra["owner"], extra["motion"]) == ("fox from 32", "me", scored[4].scores["motion"])
    assert (extra["from_video_id"], extra["from_clip_index"]) == (4, 0)
    assert (described[4].extra["from_video_id"], described[4].extra["from_clip_index"]) == (2, 2)
    assert "latent" not in extra

    for where in (["motion>0", "num_frames<30"], ["scores.motion>0", "label==cat"]):
        chosen = write_without_ray(scored, tmp_path / "chosen", where=where, frames=False, overwrite=True)
        assert numbers(chosen) == numbers(scored[:2])


@pytest.mark.parametrize("pace", [{"stride": 3}, {"fps": 16}])
def test_a_loader_over_a_filtered_dataset_stays_within_the_kept_clips(pace, folder, tmp_path):
    options = {"sequence_length": 5, "size": 16, "pad": "edge", **pace}
    kept = write_without_ray(folder, tmp_path, **options).filter(pc.field("clip_index") == 1)
    with vidray.Loader(kept, len(kept), same_shape=True, arrays="numpy", device="cpu", workers=1, **options) as loader:
        (batch,) = loader
    assert batch.frame_numbers.tolist() == numbers(kept)
    assert np.array_equal(batch.frames, [clip.frames for clip in kept])

    with vidray.Loader(kept, len(kept), sequence_length=2, jitter=True, size=16, device="cpu", workers=1) as loader:
        drawn = np.hstack([batch.frame_numbers for _ in range(8) for batch in loader])
    for frames, (first, stop) in zip(drawn, kept.clips["stretch_frames"].to_pylist(), strict=True):
        assert set(frames) - {-1} <= set(range(first, stop))
    assert len(set(drawn[-1])) > 2


@pytest.mark.parametrize(("role", "picks"), [("frame_numbers", [9, 2, 2]), ("timestamps", [0.36, 0.08, 0.1])])
def test_picked_frames_stay_picked(role, picks, folder, stage):
    table = pa.table({"path": [str(folder / "cat/1.mp4")] * 2, "at": [picks] * 2, "resize": [None, "32x16"]})
    first = stage([table, folder / "cat/0.mp4"], column={role: "at"}, frames_per_video=2)
    assert numbers(stage(stage(first, frames_per_video=3), frames_per_video=4)) == [[9, 2, 2], [9, 2, 2], [0, 3, 6, 9]]


def test_members_of_archives_and_folders_of_frames_are_found_again(folder, stage, tmp_path):
    for number in range(3):
        encode(tmp_path / f"frames/take/{number}.png", "png", frames=1, pix_fmt="rgb24", muxer="image2pipe")
    first = stage([shutil.make_archive(tmp_path / "a", "gztar", folder / "cat"), tmp_path / "frames"], frame_folders=5)
    assert numbers(write_without_ray(first, tmp_path / "out", frame_folders=5, size=8)) == numbers(first)


def test_without_frames_nothing_is_decoded(folder, stage, monkeypatch):
    monkeypatch.delattr(Lane, "chunks")
    windows = stage(folder / "dog/5.mp4", sequence_length=4, step=1, pad="drop")
    assert numbers(windows) == [list(range(first, first + 4)) for first in range(57)]
    assert windows[0].frames is None
    assert main(["verify", str(windows._reader.location)]) == 0


@pytest.mark.usefixtures("without_ray")
def test_an_update_follows_the_earlier_stage(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder / "cat", "in")
    first, second = (shlex.split(f"run {names} --size 8 --update") for names in ("in --output one", "one --output two"))
    assert (main(first), main(second)) == (0, 0)

    shutil.copy(folder / "dog/3.mp4", "in")
    assert (main(first), main(["remove", "one", "in/1.mp4"]), main([*second, "--dry-run"]), main(second)) == (0,) * 4
    warning = capsys.readouterr().err.splitlines()
    (command,) = {line.partition("run vidray ")[2] for line in warning if "still holds 2 entries" in line}
    assert main(shlex.split(command)) == 0
    assert numbers(vidray.open("two")) == numbers(vidray.open("one"))
    assert main(second) == 0
    assert "still holds" not in capsys.readouterr().err

    encode("in/0.mp4", frames=10, first=1)
    changed = write_without_ray("one", "three", size=8).videos.to_pylist()[0]
    assert (changed["status"], changed["source"]) == ("failed", str(tmp_path / "in/0.mp4"))
    assert "has changed since" in changed["error"]


def test_a_dataset_that_cannot_be_an_input_is_refused(folder, tmp_path):
    dataset = write_without_ray(folder, tmp_path / "one", size=8)
    before = content(dataset)
    with pytest.raises(vidray.UsageError, match="also the output"):
        write_without_ray(dataset[:2], tmp_path / "one", overwrite=True)
    with pytest.raises(vidray.UsageError, match="no clips that pass"):
        write_without_ray(dataset[:0], tmp_path / "two")
    assert content(dataset) == before
    (tmp_path / "one/dataset.json").unlink()
    with pytest.raises(vidray.DatasetError, match="unfinished"):
        write_without_ray(tmp_path / "one", tmp_path / "two")

"""No change leaves a dataset with less that is good, or stale without a word."""

import os
import threading

import numpy as np
import pytest
from support.datasets import assert_sound, clips_of, listed
from support.jobs import content, modified_times, write_without_ray
from support.models import Describer
from support.stores import answering
from support.videos import cut_before, encode, numbers_in, picture

import vidray
from vidray.cli import main

SMALL = {"size": 16, "sequence_length": 4, "batch_size": 1, "shard_size": "13kB"}


@pytest.fixture
def run(tmp_path):
    def job(inputs, **options):
        return write_without_ray(inputs, tmp_path / "out", **{"quiet": False, **SMALL, **options})

    return job


def film(path, first=0, frames=80, **more):
    return encode(path, frames=frames, size=(64, 48), first=first, params="bframes=0", **more)


def uncompressed(path, first):
    """All such files have one size."""
    return encode(path, "rawvideo", frames=4, size=(32, 32), first=first)


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_file_is_decoded_again_if_it_is_another(is_listed, run, tmp_path):
    paths = [uncompressed(tmp_path / f"in/{name}.avi", 0) for name in ("same_size", "empty", "touched")]
    paths[1].write_bytes(b"")
    inputs = listed(paths) if is_listed else paths
    run(inputs)
    for path, first in zip(paths, (64, 128, 0), strict=True):
        uncompressed(path, first)
    dataset = run(inputs, update=True)
    assert [numbers_in(clip.frames)[0] for clip in dataset] == [64, 128, 0]
    assert dataset.videos["revision"].to_pylist() == [1, 1, 0]
    assert dataset.videos["file_version"].to_pylist() == [str(path.stat().st_mtime_ns) for path in paths]


def test_a_file_that_changed_after_its_removal_is_restored_as_it_is_now(run, tmp_path):
    paths = [film(tmp_path / "a.ts", frames=8), film(tmp_path / "b.ts", first=64, frames=4)]
    run(paths)
    vidray.remove(tmp_path / "out", paths[0])
    film(paths[0], first=128, frames=4)
    assert [numbers_in(clip.frames)[0] for clip in run(paths, restore=True)] == [128, 64]


def test_a_copy_of_large_files_costs_no_decoding(run, tmp_path, monkeypatch):
    path = encode(tmp_path / "a.avi", "rawvideo", frames=40)
    assert path.stat().st_size > 1 << 20
    run(path)
    os.utime(path, ns=(1, 1))
    with monkeypatch.context() as patch:
        patch.setattr("vidray.job.connection.connect", lambda *_: pytest.fail("Ray was started"))
        assert vidray.materialize(path, tmp_path / "out", update=True, **SMALL).videos["file_version"][0].as_py() == "1"


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.ts", {}), ("a.mkv", {}), ("a.ts", {"compress": "h264"}), ("a.ts", {"model": Describer, "frames": False})],
)
def test_a_source_that_is_cut_short_keeps_its_clips(name, options, run, tmp_path, capsys):
    path, other = film(tmp_path / name), film(tmp_path / "other.ts", frames=30)
    whole = path.read_bytes()
    before = clips_of(run(listed([path, other], label=["cat", "dog"]), one_unit=True, **options)[:20])
    path.write_bytes(cut_before(path, 20))
    film(other, first=256, frames=24)
    for _ in range(2):
        dataset = run(listed([path, other], label=["eel", "dog"]), update=True, **options)
        assert clips_of(dataset[:20]) == before
        assert dataset.videos["num_frames"].to_pylist() == [80, 24]
        assert f"kept video 0, {path}" in capsys.readouterr().err
        assert_sound(dataset)
    is_accepted = name == "a.ts"  # a cut MKV is damaged
    assert run(path, redo=True, **options).videos["num_frames"][0].as_py() == (20 if is_accepted else 80)
    path.write_bytes(whole)
    assert len(run(path, update=True, **options)) == 26


def test_a_shorter_video_with_the_same_opening_is_another_video(run, tmp_path):
    run(film(tmp_path / "a.ts"))
    film(tmp_path / "a.ts", frames=40, draw=lambda number: picture(number + 256 * (number > 11), (64, 48)))
    assert len(run(tmp_path / "a.ts", update=True)) == 10


def test_a_shard_that_is_lost_while_its_source_is_away(run, tmp_path, capsys):
    inputs = listed([film(tmp_path / "disk/a.mp4")])
    before = clips_of(run(inputs))
    (tmp_path / "disk").rename(tmp_path / "away")
    (tmp_path / "out/tensors/00000-00002.safetensors").unlink()
    dataset = run(inputs, update=True)
    assert clips_of(dataset) == before[:8] + before[12:]
    assert "lost      4 clips" in capsys.readouterr().out
    assert_sound(dataset)
    (tmp_path / "away").rename(tmp_path / "disk")
    assert clips_of(run(inputs, update=True)) == before


def test_an_archived_source_keeps_its_caption(run, tmp_path):
    paths = [film(tmp_path / f"{name}.mp4", frames=4) for name in "ab"]
    for path in paths:
        path.with_suffix(".txt").write_text("words")
    run(listed(paths), captions=True)
    for gone in ("a.mp4", "a.txt", "b.txt"):
        (tmp_path / gone).unlink()
    assert [clip.extra["caption"] for clip in run(listed(paths), captions=True, update=True)] == ["words", None]


def test_one_more_caption_given_alone_is_ambiguous(run, tmp_path):
    path = film(tmp_path / "a.mp4", frames=4)
    run(listed([path] * 2, caption=["one", "two"]))
    with pytest.raises(vidray.UsageError, match="Give all entries of that video"):
        run(listed([path], caption=["three"]), update=True)
    assert len(run(listed([path], caption=["two"]), update=True)) == 2
    dataset = run(listed([path] * 3, caption=["three", "two", "one"]), update=True)
    assert [clip.extra["caption"] for clip in dataset] == ["one", "two", "three"]


def test_a_classes_file_may_not_move_an_id(run, tmp_path):
    inputs, classes = listed([film(tmp_path / "a.mp4", frames=4)], label=["dog"]), tmp_path / "classes.txt"
    classes.write_text("cat\ndog\n")
    run(inputs, classes=classes)
    for text in ("cat\ncow\ndog\n", "dog\n"):
        classes.write_text(text)
        with pytest.raises(vidray.UsageError, match="add new ones at the end"):
            run(inputs, classes=classes, update=True)
    classes.write_text("cat\ndog\ncow\n")
    assert run(inputs, classes=classes, update=True).classes == ["cat", "dog", "cow"]


def test_a_removed_video_returns_only_on_purpose(run, tmp_path, capsys):
    paths = [film(tmp_path / f"{first}.mp4", first, frames=40) for first in (0, 100)]
    run(listed([*paths, paths[1]], end=[1, 1, 0.5]))
    vidray.remove(tmp_path / "out", paths[0], video_ids=[1])
    dataset = run(listed(paths * 2, end=[1, 1, 1.1, 1.1]), update=True)
    assert {clip.source for clip in dataset} == {str(paths[1])}
    assert "3 skipped" in capsys.readouterr().out
    dataset = run(listed(paths[:1], end=[1.0], label=["back"]), restore=True)
    assert dataset.videos["status"].to_pylist() == ["ok", "removed", "ok", "ok"]
    assert dataset[0].label == "back"
    assert_sound(dataset)


def test_overwrite_waits_until_a_video_can_be_read(run, tmp_path):
    film(tmp_path / "in/a.mp4", frames=4)
    inputs = listed([f"{name}.mp4" for name in "bacdefghij"])
    run(inputs, root=tmp_path / "in")
    (tmp_path / "out/videos/20241231.parquet").write_text("mine")
    before = modified_times(tmp_path / "out")
    with pytest.raises(vidray.JobError, match=r"file not found; .* was left as it is"):
        run(inputs, root=tmp_path / "wrong", overwrite=True)
    assert {name: when for name, when in modified_times(tmp_path / "out").items() if "lease" not in name} == {
        name: when for name, when in before.items() if "lease" not in name
    }
    dataset = run(inputs, root=tmp_path / "in", overwrite=True, size=8)
    assert content(dataset) == content(
        write_without_ray(inputs, tmp_path / "fresh", root=tmp_path / "in", **SMALL | {"size": 8})
    )
    vidray.remove(tmp_path / "out", video_ids=[0])
    assert (tmp_path / "out/videos/20241231.parquet").read_text() == "mine"


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_a_reader_does_not_outlive_an_overwrite(store, s3, tmp_path):
    output = "s3://bucket/overwritten" if store == "s3" else tmp_path / "out"
    options = SMALL | {"storage_option": s3.options() if store == "s3" else None}
    reader = write_without_ray(film(tmp_path / "a.mp4", frames=8), output, **options)
    assert numbers_in(reader[0].frames)[0] == 0
    write_without_ray(film(tmp_path / "a.mp4", first=64, frames=8), output, overwrite=True, **options)
    for read in (lambda: reader[1], lambda: next(reader.batches(2))):
        with pytest.raises(vidray.DatasetError, match="open it again"):
            read()


def test_files_in_a_store_are_known_by_their_etag(run, s3, tmp_path):
    for first, expected in ((0, 0), (64, 1), (64, 1)):
        s3.fs.put_file(str(uncompressed(tmp_path / "a.avi", first)), "bucket/changing.avi")
        dataset = run(listed(["s3://bucket/changing.avi"]), update=True, storage_option=s3.options())
        assert (numbers_in(dataset[0].frames)[0], dataset.videos["revision"][0].as_py()) == (first, expected)
    assert dataset.videos["file_version"][0].as_py() == s3.fs.info("bucket/changing.avi")["ETag"].strip('"')


@pytest.mark.parametrize("has_etag", [True, False])
def test_look_ups_on_the_web_run_side_by_side(has_etag, run, tmp_path):
    files = [uncompressed(tmp_path / "a.avi", first).read_bytes() for first in (0, 64)]
    together = None

    def answer(path):
        if together and path not in met:
            met.add(path)
            together.wait(20)  # breaks unless all eight ask at once
        which = int(bool(together) and path == "/3.avi")
        return (200, files[which], *[("ETag", f'"{which}"')] * has_etag)

    with answering(answer) as web:
        inputs, met = listed(f"{web}/{index}.avi" for index in range(8)), set()
        run(inputs)
        together = threading.Barrier(8)
        dataset = run(inputs, update=True)
    assert not together.broken
    assert np.flatnonzero([numbers_in(clip.frames)[0] for clip in dataset]).tolist() == [3]


def test_the_flags_of_an_update_do_not_go_with_overwrite(tmp_path, capsys):
    for flag in ("--redo", "--update"):
        assert main(["run", "a.mp4", "--output", str(tmp_path), "--overwrite", flag]) == 2
        assert f"--overwrite and {flag} cannot be used together" in capsys.readouterr().err


def test_an_edit_between_the_sampled_blocks_is_noticed_and_a_mere_copy_is_not(run, tmp_path, capsys):
    path = encode(tmp_path / "a.avi", "rawvideo", frames=4, size=(640, 480))
    before = run(path)[0].frames
    os.utime(path, (1, 1))
    assert run(path, update=True).videos["revision"].to_pylist() == [0]
    with open(path, "r+b") as file:
        file.seek(path.stat().st_size // 10)
        file.write(bytes(100_000))
    assert not np.array_equal(run(path, update=True)[0].frames, before)
    assert "no hash" not in capsys.readouterr().err


def test_a_file_that_was_read_in_part_is_decoded_again_for_a_new_version_with_a_word(run, tmp_path, capsys):
    noise = np.random.default_rng(0).integers(0, 256, (5, 64, 64, 3), np.uint8)
    path = encode(tmp_path / "a.mp4", frames=600, size=(64, 64), draw=lambda number: noise[number % 5], params="ref=1")
    assert path.stat().st_size > 1 << 20
    assert run(path, clips_per_video=1).videos["whole_file_hash"].to_pylist() == [None]
    os.utime(path, (1, 1))
    assert run(path, clips_per_video=1, update=True).videos["revision"].to_pylist() == [1]
    assert "1 video will be decoded again, for a new version and no hash" in capsys.readouterr().err


def test_a_removed_video_stays_out_when_it_is_moved_and_after_overwrite(run, tmp_path, capsys):
    videos = tmp_path / "videos"
    kept, removed = (film(videos / f"{first}.mp4", first, frames=4) for first in (0, 10))
    run(videos)
    vidray.remove(tmp_path / "out", removed)
    moved = removed.rename(videos / "moved.mp4")
    for how in ("update", "overwrite", "overwrite", "update"):
        assert {clip.source for clip in run(videos, **{how: True})} == {str(kept)}
        assert f"with the content of a removed video, such as {moved}" in capsys.readouterr().err
    assert len(run(videos, overwrite=True, restore=True)) == 2
    assert len(run(videos, overwrite=True)) == 2


def test_removing_one_of_two_copies_does_not_bar_the_other(run, tmp_path):
    original = film(tmp_path / "videos/a.mp4", frames=4)
    (tmp_path / "videos/copy.mp4").write_bytes(original.read_bytes())
    run(original.parent)
    vidray.remove(tmp_path / "out", tmp_path / "videos/copy.mp4")
    assert run(original.parent, overwrite=True).videos["source"].to_pylist() == [str(original)]

"""Changing a finished dataset."""

import os
import random
import shutil

import pytest
from support.datasets import assert_sound, clips_of, listed, stored_bytes
from support.jobs import Killed, killed_at, modified_times, write_without_ray
from support.models import Describer
from support.videos import encode

import vidray
from vidray.cli import main
from vidray.format.verify import find_faults
from vidray.storage.location import Storage

SMALL = {"size": 16, "sequence_length": 4, "batch_size": 2, "shard_size": "13kB"}
KINDS = {
    "raw": {},
    "tar": {"format": "webdataset", "scores": True},
    "jpeg": {"compress": "jpeg", "keep": "motion>0", "audio": 8000},
    "model": {"format": "webdataset", "compress": "h264", "model": Describer},
    "sound only": {"frames": False, "audio": 8000},
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    place = tmp_path_factory.mktemp("pool")
    return [str(encode(place / f"video{i}.mp4", frames=3 + i * 5 % 17, size=(64, 48), first=50 * i)) for i in range(14)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(2))
def test_any_sequence_of_changes_gives_a_fresh_jobs_clips(seed, kind, videos, tmp_path):
    draw, options, output = random.Random(f"{seed} {kind}"), SMALL | KINDS[kind], tmp_path / "out"
    labels, removed, ids, names = dict.fromkeys(videos[:6], "a"), set(), {}, {}

    def table(paths):
        return listed(paths, label=[labels[path] for path in paths], text=[labels[path] * 2 for path in paths])

    dataset = write_without_ray(table(list(labels)), output, **options)
    for step, change in enumerate(draw.sample(["add", "relabel", "remove", "lose"] * 2, 8)):
        ids |= {row["source"]: row["video_id"] for row in dataset.videos.to_pylist() if row["source"] not in ids}
        alive = [path for path in labels if path not in removed]
        if change == "add":
            labels |= {path: draw.choice("abc") for path in videos[len(labels) :][:3]}
        elif change == "relabel":
            labels |= dict.fromkeys(draw.sample(alive, 2), f"new{step}")
        elif change == "lose":
            draw.choice(sorted(output.glob("tensors/*"))).unlink()
        else:
            removed.add(path := draw.choice(alive))
            vidray.remove(output, *([path] if step % 2 else [None, [ids[path]]]))
        dataset = write_without_ray(table(draw.sample(list(labels), len(labels))), output, update=True, **options)
        assert_sound(dataset)
        for file in (*dataset._reader.manifest["shards"], *dataset._reader.manifest["tables"]):
            assert names.setdefault(file["path"], file["checksum"]) == file["checksum"]
    fresh = write_without_ray(table([path for path in labels if path not in removed]), tmp_path / "fresh", **options)
    assert clips_of(dataset) == clips_of(fresh)
    assert all(ids.get(c.source, c.video_id) == c.video_id for c in dataset)
    ours, theirs = (ds._reader.manifest for ds in (dataset, fresh))
    assert ours["shapes"] == theirs["shapes"]
    assert all(ours["totals"][n] == theirs["totals"][n] for n in ("ok", "frames"))


def test_only_what_changed_is_touched(videos, tmp_path, capsys, monkeypatch):
    sources = [shutil.copy(video, tmp_path) for video in videos[:9]]
    output, options = tmp_path / "out", {**SMALL, "update": True, "quiet": False}
    write_without_ray(listed(sources[:8], label=range(8), text=["x"] * 8), output, **SMALL)
    shutil.rmtree(output / "_job")
    before, opened = modified_times(output), vidray.open(output)
    for source in sources[:8]:
        (tmp_path / source).unlink()
    monkeypatch.setattr("vidray.job.connection.connect", lambda *_: pytest.fail("Ray was started"))
    vidray.materialize(listed(sources[:3]), output, **options)
    assert modified_times(output) == before
    assert "0 skipped, 5 left" in capsys.readouterr().out

    dataset = vidray.materialize(listed(sources[:1], label=["cat"], more=[1.5]), output, **options)
    assert dataset.classes == [*"01234567", "cat"]
    assert dataset[0].extra == {"text": "x", "more": 1.5}
    vidray.materialize(listed(sources[7:], label=["1", "cat"]), output, dry_run=True, **options)
    assert "1 added, 1 relabelled, 0 redone, 0 removed, 0 skipped, 7 left" in capsys.readouterr().out
    middle, dataset = modified_times(output), write_without_ray(listed(sources[8:]), output, **options)
    assert dataset.videos["revision"].to_pylist() == [1, 0, 0, 0, 0, 0, 0, 0, 2]
    assert {name for name, time in middle.items() if modified_times(output).get(name) != time} == {"dataset.json"}
    assert all(modified_times(output)[name] == time for name, time in before.items() if name.startswith("tensors"))
    with pytest.raises(vidray.DatasetError, match="open it again"):
        opened[0]


def test_a_changed_file_that_fails_keeps_its_clips_unless_they_are_lost(videos, tmp_path, capsys):
    (tmp_path / "in").mkdir()
    sources = [tmp_path / shutil.copy(video, tmp_path / "in") for video in videos[1:3]]
    before = clips_of(write_without_ray(tmp_path / "in", tmp_path / "out", **SMALL))
    sources[0].write_text("not a video")
    assert clips_of(write_without_ray(tmp_path / "in", tmp_path / "out", update=True, **SMALL)) == before
    assert "1 video could not be decoded again" in capsys.readouterr().err
    shutil.copy(videos[3], sources[1])
    (tmp_path / "out/tensors/00000-00000.safetensors").write_text("cut short")
    dataset = write_without_ray(tmp_path / "in", tmp_path / "out", update=True, **SMALL)
    assert dataset.videos.select(["status", "num_frames"]).to_pydict() == {
        "status": ["failed", "ok"],
        "num_frames": [None, 18],
    }
    assert_sound(dataset)


def test_equal_entries_pair_by_their_labels_and_lookalikes_are_counted(videos, tmp_path, capsys):
    write_without_ray(listed(videos[1:2] * 3, label=[*"abc"]), tmp_path / "out", **SMALL)
    copy = shutil.copy(videos[1], tmp_path)
    table = listed([*videos[1:2] * 4, copy, videos[2]], label=[*"cxaqrs"], end=[None, None, None, 0.1, None, None])
    dataset = write_without_ray(table, tmp_path / "out", update=True, **SMALL)
    assert dataset.videos["label"].to_pylist() == [*"axcqrs"]
    assert "2 of the new entries look like" in capsys.readouterr().err
    with pytest.raises(vidray.UsageError, match="a list that picks frames needs 2"):
        vidray.materialize(
            listed(videos[:1], at=["1"]), tmp_path / "out", update=True, column="frame_numbers=at", size=16
        )


@pytest.mark.parametrize("kind", ["raw", "tar", "jpeg"])
def test_nothing_of_a_removed_video_is_left(kind, videos, tmp_path, capsys):
    (tmp_path / "owner").mkdir()
    private, output = shutil.copy(videos[3], tmp_path / "owner/private-name.mp4"), tmp_path / "out"
    table = listed(
        [videos[1], private, videos[2], private],
        text=["x", "private words", "y", "private"],
        end=[None, None, None, 0.3],
    )
    row = write_without_ray(table, output, one_unit=True, **SMALL | KINDS[kind]).clips.to_pylist()[2]
    pixels = (output / row["shard"]).read_bytes()[row["byte_offset"] :][: row["byte_length"]]
    private.unlink()
    before = modified_times(output)
    assert (
        main(["remove", str(output), videos[1], "typo.mp4"]) == main(["remove", str(output), "--video-ids", "0,4"]) == 2
    )
    assert main(["remove", str(output), f"{tmp_path}/*/*.mp4", "--dry-run"]) == 0
    assert modified_times(output) == before
    assert "2 removed" in capsys.readouterr().out
    for _ in range(2):
        assert main(["remove", str(output), str(private.parent)]) == 0
    assert b"private" not in stored_bytes(output)
    assert pixels not in stored_bytes(output)
    dataset = write_without_ray(table, output, update=True, **SMALL | KINDS[kind])
    assert {clip.video_id for clip in dataset} == {0, 2}
    assert len(dataset.videos) == 4
    left = {name for name, cell in dataset.videos.to_pylist()[1].items() if cell is not None}
    assert left == {
        "video_id",
        "entry_key",
        "status",
        "revision",
        "removed_by",
        "file_size",
        "file_hash",
        "bars_content",
    }
    assert_sound(dataset)


def test_damage_is_not_copied(videos, tmp_path):
    write_without_ray(videos[:2], tmp_path, one_unit=True, **SMALL)
    data = bytearray((shard := tmp_path / "tensors/00000-00000.safetensors").read_bytes())
    data[-1] ^= 1
    shard.write_bytes(data)
    with pytest.raises(vidray.DatasetError, match=r"is damaged .* delete it"):
        vidray.remove(tmp_path, videos[0])
    shard.unlink()
    vidray.remove(tmp_path, videos[0])
    assert_sound(write_without_ray(videos[:2], tmp_path, update=True, **SMALL))


@pytest.mark.parametrize("command", ["update", "remove"])
@pytest.mark.parametrize("store", ["disk", "s3"])
def test_a_stop_before_any_write_leaves_the_old_or_the_new_dataset(command, store, videos, s3, tmp_path):
    """With VIDRAY_KILL_MOMENTS set, it stops at every write."""
    storage = s3.options() if store == "s3" else None
    options = SMALL | {"format": "webdataset", "storage_option": storage}
    old = clips_of(write_without_ray(listed(videos[:4], label=[*"abab"]), tmp_path / "old", **options))

    def change(uri):
        if command == "remove":
            return vidray.remove(uri, f"{videos[0][:-5]}[12].mp4", storage_option=storage)
        return write_without_ray(listed(videos[:6], label=[*"acacdd"]), uri, update=True, **options)

    new, seen = clips_of(change(shutil.copytree(tmp_path / "old", tmp_path / "new"))), []
    for moment in range(0, 99, 1 if os.environ.get("VIDRAY_KILL_MOMENTS") else 9 if storage else 2):
        uri = f"s3://bucket/{command}{moment}" if storage else str(tmp_path / str(moment))
        (location := Storage(storage).locate(uri)).fs.put(f"{tmp_path}/old/", location.path, recursive=True)
        try:
            with killed_at(moment):
                change(uri)
            break
        except Killed:
            seen.append([old, new].index(clips_of(vidray.open(uri, storage_option=storage))))
        assert clips_of(change(uri)) == new
        assert not find_faults(location)
        assert all(path.startswith("lease/") for path in (location / "_job").files())
    assert seen == sorted(seen)
    assert seen[0] == 0
    assert storage or seen[-1] == 1

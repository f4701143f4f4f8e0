"""What is written, as other tools read it."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file
from support.jobs import content, write_without_ray
from support.videos import encode, numbers_in, rewrite

import vidray
from vidray.cli import main
from vidray.format.files import checksum

OPTIONS = {"size": "32x24", "sequence_length": 4, "batch_size": 4, "shard_size": "80kB", "label_from_folder": True}


@pytest.fixture(scope="module", params=["safetensors", "webdataset"])
def written(request, folder, tmp_path_factory):
    output = tmp_path_factory.mktemp("dataset")
    write_without_ray(folder, output, format=request.param, **OPTIONS)
    return output


@pytest.fixture
def copy(written, tmp_path):
    return shutil.copytree(written, tmp_path / "moved", ignore=shutil.ignore_patterns("_job"))


def test_rows_describe_the_shards_and_only_last_batches_are_padded(written):
    clips, index = pq.read_table(written / "clips").to_pylist(), json.loads((written / "dataset.json").read_text())
    assert [(c["video_id"], c["clip_index"]) for c in clips if not c["is_padding"]] == [
        (video, clip) for video, count in enumerate((3, 5, 8, 10, 13, 15)) for clip in range(count)
    ]
    assert [shard["shape"][0] for shard in index["shards"]] == [8, 8, 8, 4, 8, 8, 8, 4]
    for shard in index["shards"]:
        rows = [clip for clip in clips if clip["shard"] == shard["path"]]
        data = [np.fromfile(written / c["shard"], "u1", c["byte_length"], offset=c["byte_offset"]) for c in rows]
        frames = np.reshape(data, shard["shape"])
        if shard["path"].endswith(".safetensors"):
            assert np.array_equal(load_file(written / shard["path"])["frames"], frames)
        assert [(row["row"], row["batch"]) for row in rows] == [(row, row // 4) for row in range(len(rows))]
        for position, (row, clip) in enumerate(zip(rows, frames, strict=True)):
            real = row["num_real_frames"]
            assert numbers_in(clip[:real]) + [-1] * (4 - real) == row["frame_numbers"]
            assert not clip[real:].any()
            assert row["timestamps"] == [number / 25 if number >= 0 else -1 for number in row["frame_numbers"]]
            assert not row["is_padding"] or np.array_equal(clip, frames[position - 1])
    assert index["classes"] == ["cat", "dog"]
    assert index["totals"]["padding_clips"] == 2
    assert index["failures"] == {"not a video": 1}
    assert index["shards"][0]["checksum"].startswith("xxh3_64:")


def test_duckdb_reads_the_tables(written):
    import duckdb

    query = f"""select label, sum(num_real_frames) from '{written}/clips/*.parquet' c
        where not is_padding and video_id in (select video_id from '{written}/videos/*.parquet' where status = 'ok')
        group by label order by label"""
    assert duckdb.sql(query).fetchall() == [("cat", 60), ("dog", 150)]


def test_webdataset_reads_the_tar_shards(folder, tmp_path):
    import webdataset

    dataset = write_without_ray(folder, tmp_path, format="webdataset", **OPTIONS)
    samples = list(webdataset.WebDataset(sorted(map(str, tmp_path.glob("tensors/*.tar"))), shardshuffle=False).decode())
    real = [sample for sample in samples if not sample["json"]["is_padding"]]
    assert len(samples) == len(real) + 2
    for sample, clip in zip(real, dataset, strict=True):
        assert np.array_equal(sample["npy"], clip.frames)
        assert (sample["json"]["label"], sample["json"]["frame_numbers"]) == (clip.label, clip.frame_numbers.tolist())


def test_a_shard_holds_one_shape(folder, tmp_path):
    sizes = ["16x16", "24x8", "16x16", "source"]
    (tmp_path / "list.csv").write_text("path,resize\n" + "".join(f"cat/0.mp4,{size}\n" for size in sizes))
    for padded, rows in ((True, [4, 4, 4]), (False, [2, 1, 1])):
        options = {"root": folder, "batch_size": 4, "pad_last_batch": padded, "one_unit": True}
        dataset = write_without_ray(tmp_path / "list.csv", tmp_path / str(padded), **options)
        assert [shard["shape"][0] for shard in dataset._reader.manifest["shards"]] == rows
        assert [frames.shape[1:3] for frames in next(dataset.batches(4)).frames] == [
            (16, 16),
            (8, 24),
            (16, 16),
            (160, 192),
        ]


@pytest.mark.parametrize("shard_format", ["safetensors", "webdataset"])
def test_damage_found_late_leaves_no_trace_in_its_neighbours(shard_format, device, tmp_path):
    def spoil_late(packets):
        return [((26).to_bytes(4) + d[4:30] if i == 277 else d, *rest) for i, (d, *rest) in enumerate(packets)]

    good, damaged = encode(tmp_path / "good.mp4", frames=10), rewrite(tmp_path / "bad.mp4", spoil_late, frames=300)
    paths, on_gpu = [good, damaged, good, damaged, good], int(device == "gpu")
    options = {**OPTIONS, "format": shard_format, "one_unit": True}
    datasets = [write_without_ray(paths, tmp_path / str(n), device, (n * on_gpu, n, 0), **options) for n in (1, 4)]
    assert content(datasets[0]) == content(datasets[1])
    assert main(["verify", str(tmp_path / "4")]) == 0
    assert datasets[1].videos["status"].to_pylist() == ["ok", "partial", "ok", "partial", "ok"]
    for clip in datasets[1]:
        real = clip.num_real_frames
        assert clip.frame_numbers[0] > 270 or numbers_in(clip.frames[:real]) == clip.frame_numbers[:real].tolist()
        assert not clip.frames[real:].any()


def test_a_video_without_clips_keeps_its_row(folder, tmp_path):
    dataset = write_without_ray(folder / "cat/0.mp4", tmp_path, pad="drop")
    (row,) = dataset.videos.to_pylist()
    assert (len(dataset), row["status"], row["num_frames"]) == (0, "ok", 10)
    assert "too short" in row["error"]
    assert pq.read_table(tmp_path / "clips").num_rows == 0
    assert not list(dataset.batches(2))
    assert main(["verify", str(tmp_path)]) == 0


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("place", ["tensors", "clips"])
@pytest.mark.parametrize(
    ("harm", "finding"),
    [
        (flip_a_byte, "checksum"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "truncated"),
        (lambda path: path.unlink(), "missing"),
        (lambda path: shutil.copy(path, f"{path}.old"), "stray"),
    ],
)
def test_verify_finds_harm(harm, finding, place, copy, capsys):
    assert main(["verify", str(copy)]) == 0
    harm(path := min((copy / place).iterdir()))
    assert main(["verify", str(copy)]) == 1
    assert any(path.name in line and finding in line for line in capsys.readouterr().out.splitlines())


def edit_index(dataset, change):
    index = json.loads((dataset / "dataset.json").read_text())
    change(index)
    (dataset / "dataset.json").write_text(json.dumps(index))


def test_verify_compares_tables_with_shards(copy, capsys):
    edit_index(copy, lambda index: (copy / index["tables"].pop(0)["path"]).unlink())
    assert main(["verify", str(copy)]) == 1
    assert "no row of the clips table points to it" in capsys.readouterr().out


def test_unknown_keys_and_columns_are_ignored(copy):
    def add_some(index):
        index["later"] = 1
        for file in index["tables"]:
            table = pq.read_table(path := copy / file["path"])
            pq.write_table(table.append_column("later", pa.nulls(len(table))), path)
            file.update(size=path.stat().st_size, checksum=checksum([path.read_bytes()]))

    edit_index(copy, add_some)
    assert numbers_in(vidray.open(copy)[1].frames) == [4, 5, 6, 7]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index.update(format_version=3), "format version 3"),
        (lambda index: index["shards"][0].update(path="tensors/../../secret"), "outside the dataset"),
        (lambda index: index["tables"][0].update(path="/etc/passwd"), "outside the dataset"),
        (lambda index: index["settings"].update(dtype="object"), "damaged"),
        (lambda index: index["shards"].pop(0), "does not list"),
    ],
)
def test_a_bad_index_is_refused(change, message, copy):
    edit_index(copy, change)
    with pytest.raises(vidray.DatasetError, match=message):
        vidray.open(copy)[0]


def test_opening_reads_no_tensors(copy):
    shutil.rmtree(copy / "tensors")
    dataset = vidray.open(copy)
    assert len(dataset) == len(dataset.clips) == 54
    with pytest.raises(vidray.DatasetError, match="is missing"):
        dataset[0]

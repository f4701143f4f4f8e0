"""Look into a dataset that a test wrote."""

import json
import tarfile

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq

from vidray.format.verify import find_faults


def listed(paths, **columns):
    return pa.table({"path": list(map(str, paths)), **columns})


def clips_of(dataset):
    """Without ids."""
    assert all(clip.label is None or str(dataset.classes[clip.label_id]) == str(clip.label) for clip in dataset)
    return sorted(
        (c.source, c.clip_index, str((c.label, c.extra, c.scores, c.fields)), c.frames is None or c.frames.tobytes())
        for c in dataset
    )


def assert_sound(dataset):
    location = dataset._reader.location
    assert not find_faults(location)
    assert sum(dataset._reader.manifest["shapes"].values()) == len(dataset)
    for name in ("clips", "videos"):
        assert len({pq.read_schema(path) for path in fsspec.filesystem("file").glob(f"{location}/{name}/*")}) == 1
    for path in {row for row in dataset.clips["shard"].to_pylist() if row and row.endswith(".tar")}:
        with tarfile.open(f"{location}/{path}") as tar:
            for facts in (json.load(tar.extractfile(member)) for member in tar if member.name.endswith(".json")):
                assert facts["label"] == dataset.videos["label"][facts["video_id"]].as_py()


def stored_bytes(folder):
    """All that the files below a folder hold, with Parquet unpacked."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    return b"".join(
        str(pq.read_table(path).to_pylist()).encode() if path.suffix == ".parquet" else path.read_bytes()
        for path in files
    )

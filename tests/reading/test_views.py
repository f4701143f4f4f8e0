"""Parts of a stored dataset, and strided and augmented windows of it."""

import numpy as np
import pyarrow.compute as pc
import pytest
from support.jobs import write_without_ray
from support.videos import numbers_in

import vidray


def test_a_list_of_indexes_gives_a_view_with_its_own_videos(folder, tmp_path):
    dataset = write_without_ray(folder, tmp_path, size=8)
    view = dataset[[4, 0, -1, 4]]
    places = [(clip.video_id, clip.clip_index) for clip in view]
    assert (
        places
        == [(2, 1), (0, 0), (5, 3), (2, 1)]
        == list(zip(*view.clips.select(["video_id", "clip_index"]).to_pydict().values(), strict=True))
    )
    assert view.videos["video_id"].to_pylist() == [0, 2, 5]
    assert len(view.filter(videos=pc.field("video_id") == 2)) == 2
    assert len(dataset[np.arange(len(dataset)) < 3]) == 3
    assert len(dataset[[]].videos) == 0
    with pytest.raises(IndexError, match="no clip 99"):
        dataset[[0, 99]]


@pytest.mark.parametrize("options", [{"layout": "CTHW"}, {"compress": "jpeg"}, {"compress": "h264"}])
def test_windows_take_a_stride_and_the_loaders_crops(options, folder, tmp_path):
    dataset = write_without_ray(folder / "cat/1.mp4", tmp_path, sequence_length=20, size=(96, 64), **options)
    order = [options.get("layout", "THWC").index(axis) for axis in "THWC"]
    first, last = (dataset.to_torch(window=4, stride=3, views=2)[view] for view in range(2))
    assert first["frame_numbers"].tolist() == [0, 3, 6, 9] == numbers_in(first["frames"].permute(order).numpy())
    assert last["frame_numbers"].tolist() == [10, 13, 16, 19] == numbers_in(last["frames"].permute(order).numpy())
    assert dataset.to_torch(window=3, stride=12)[0]["frame_numbers"].tolist() == [0, 12, -1]

    crops = dataset.to_torch(augment=[vidray.ThreeCrop(), vidray.RandomFlip(1)], size=64)
    whole = dataset[0].frames.transpose(order)
    assert len(crops) == 3
    for view, left in enumerate((0, 16, 32)):
        assert np.array_equal(crops[view]["frames"].permute(order), whole[:, :, left : left + 64][:, :, ::-1])

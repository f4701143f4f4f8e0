"""The option `processor`. The tests with real processors need torchvision: see `make test-processors`."""

import os
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from support.jobs import write_without_ray
from support.processors import SmallProcessor
from support.videos import SIZE, encode, numbers_in

import vidray

SMOL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
with_real_processors = pytest.mark.skipif(not find_spec("torchvision"), reason="the real processors need torchvision")


def test_a_clip_has_the_processors_frames_size_and_filter(kind, device):
    video, processor = vidray.Video(kind("h264.mp4"), device=device), SmallProcessor(fps=2.5)
    clip = video.clip(processor=processor)
    assert numbers_in(clip.frames) == clip.video_metadata["frames_indices"] == [1, 11, 21, 31]
    own = processor([torch.from_numpy(video[clip.frame_numbers]).permute(0, 3, 1, 2)], False).permute(0, 2, 3, 1)
    assert clip.frames.shape == own.shape == (4, 64, 80, 3)
    assert np.array_equal(
        clip.frames, video.clip(frame_numbers=[1, 11, 21, 31], size=(80, 64), interpolation="cubic").frames
    )
    assert np.abs(clip.frames - own.numpy()).mean() < 1
    assert video.clip(processor=processor, frames_per_video=8).frames.shape == (8, 32, 32, 3)


def test_a_range_counts_as_the_whole_video(kind):
    (clip,) = vidray.read_video(kind("h264.mp4"), processor=SmallProcessor(), fps=5, start=0.4, end=1.2)
    assert numbers_in(clip.frames) == [11, 16, 21, 26]
    assert clip.video_metadata["frames_indices"] == [1, 6, 11, 16]
    assert clip.video_metadata["total_num_frames"] == 20


def test_frames_keep_their_size_where_it_cannot_be_learnt(kind):
    clip = vidray.Video(kind("h264.mp4")).clip(processor=SmallProcessor(fps=2, pads_first=True))
    assert clip.frames.shape[1:3] == SIZE[::-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no rate or count of its own"),
        ({"fps": 1, "frames_per_video": 2}, "give only one"),
        ({"fps": 1, "size": 64}, "--processor and --size"),
        ({"fps": 1, "dtype": "float32"}, "--processor and --dtype"),
        ({"fps": 1, "split_shots": True}, "--processor and --split-shots"),
        ({"fps": 1, "frame_numbers": [1]}, "cannot be used together"),
        ({"processor": 3}, "takes a Hugging Face processor"),
        ({"processor": "/no/such/folder"}, "/no/such/folder cannot be loaded"),
    ],
)
def test_what_cannot_go_with_it_is_refused(options, message, kind):
    with pytest.raises(vidray.UsageError, match=message):
        vidray.read_video(kind("h264.mp4"), **{"processor": SmallProcessor()} | options)


def test_a_job_stores_its_clips_and_knows_another_processor(folder, tmp_path):
    options = {"processor": SmallProcessor(), "frames_per_video": 15}
    dataset = write_without_ray(folder / "cat", tmp_path, **options)
    assert "the processor cannot sample 10 frames" in dataset.videos["error"][0].as_py()
    for clip in dataset:
        (read,) = vidray.read_video(clip.source, device="cpu", **options)
        assert np.array_equal(clip.frames, read.frames)
        assert clip.video_metadata == read.video_metadata
    assert len(write_without_ray([folder / "cat", folder / "dog/3.mp4"], tmp_path, update=True, **options)) == 3
    with pytest.raises(vidray.UsageError, match="processor"):
        write_without_ray(folder / "cat", tmp_path, **options | {"processor": SmallProcessor(fps=1)})


@pytest.fixture
def footage(tmp_path):
    """Set VIDRAY_FOOTAGE to some videos, with commas between them, to try real ones."""
    given = os.environ.get("VIDRAY_FOOTAGE")
    return given.split(",") if given else [str(encode(tmp_path / "a.mp4", frames=100, size=(640, 360)))]


@with_real_processors
@pytest.mark.parametrize("asked", [{"fps": 2}, {"num_frames": 6}], ids=str)
@pytest.mark.parametrize("family", ["Qwen2VL", "Qwen3VL", "InternVL", "LlavaOnevision", "SmolVLM"])
def test_a_real_processor_gets_what_it_would_read_itself(family, asked, footage):
    import transformers

    kind = getattr(transformers, f"{family}VideoProcessor")  # Qwen2.5-VL has Qwen2-VL's
    processor = kind.from_pretrained(SMOL) if family == "SmolVLM" else kind()
    for path in footage:
        options = {"fps": None} | asked | {"return_tensors": "pt"}
        own = processor(videos=[path], do_sample_frames=True, return_metadata=True, **options)
        clip = vidray.Video(path).clip(
            processor=processor, fps=asked.get("fps"), frames_per_video=asked.get("num_frames")
        )
        ours = processor(
            videos=[clip.frames], video_metadata=[clip.video_metadata], do_sample_frames=False, return_tensors="pt"
        )
        assert clip.frame_numbers.tolist() == np.asarray(own.pop("video_metadata")[0].frames_indices).tolist()
        assert clip.frames.shape[1:3] != (vidray.Video(path).height, vidray.Video(path).width)
        assert {name: tensor.shape for name, tensor in ours.items()} == {
            name: tensor.shape for name, tensor in own.items()
        }
        pixels = next(name for name in own if name.startswith("pixel_values"))
        levels = (ours[pixels] - own[pixels]).abs().mean() * 255 * max(processor.image_std)
        print(family, asked, os.path.basename(path), clip.frames.shape, f"{levels:.2f} levels")
        assert levels < 2


@with_real_processors
def test_a_real_model_describes_a_video(footage):
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(SMOL)
    model = transformers.AutoModelForImageTextToText.from_pretrained(SMOL)
    turn = {"role": "user", "content": [{"type": "video"}, {"type": "text", "text": "Describe this video."}]}
    prompt = processor.apply_chat_template([turn], add_generation_prompt=True)
    clip = vidray.Video(footage[0]).clip(processor=SMOL, frames_per_video=3)
    inputs = processor(
        text=prompt,
        videos=[clip.frames],
        video_metadata=[clip.video_metadata],
        do_sample_frames=False,
        return_tensors="pt",
    )
    tokens = model.generate(**inputs, max_new_tokens=30, do_sample=False)[0, inputs["input_ids"].shape[1] :]
    answer = processor.decode(tokens, skip_special_tokens=True)
    print(answer)
    assert len(answer.split()) > 3

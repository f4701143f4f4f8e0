"""A small video processor with the interface of Hugging Face's, which need torchvision."""

import numpy as np


class SmallProcessor:
    """Its frames get smaller as there are more of them, as Qwen3-VL's do."""

    def __init__(self, fps=None, pads_first=False):
        self.fps, self.pads_first = fps, pads_first

    def sample_frames(self, metadata, num_frames=None, fps=None):
        if num_frames and fps:
            raise ValueError("give only one")
        count = num_frames or int(metadata.duration * (fps or self.fps))
        if count > metadata.total_num_frames:
            raise ValueError("too few frames")
        return np.arange(count) * metadata.total_num_frames // count + 1

    def __call__(self, videos, do_sample_frames):
        import torch

        (video,) = videos
        if self.pads_first:
            video = torch.nn.functional.pad(video, (0, 8))
        height = 64 if len(video) < 6 else 32
        width = 16 * round(height * video.shape[-1] / video.shape[-2] / 16)
        return torch.nn.functional.interpolate(video.float(), (height, width), mode="bicubic", antialias=True)

"""Models for `--also '--model benchmarks/models.py:NAME --no-frames'`. Their weights are random."""

from typing import Any


class Light:
    """Each clip's mean colour."""

    def __call__(self, batch: Any) -> dict[str, Any]:
        import torch

        return {"colour": torch.from_dlpack(batch.frames).mean((1, 2, 3), dtype=torch.float32)}


class Transformer:
    """The layers of dinov2-small, in half precision on a GPU."""

    def __init__(self) -> None:
        import torch

        self.where = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
        layer = torch.nn.TransformerEncoderLayer(384, 6, 1536, 0.0, "gelu", batch_first=True, norm_first=True)
        self.patches = torch.nn.Conv2d(3, 384, 14, 14).to(*self.where)
        self.layers = torch.nn.TransformerEncoder(layer, 12, enable_nested_tensor=False).to(*self.where).eval()

    def __call__(self, batch: Any) -> dict[str, Any]:
        import torch

        with torch.inference_mode():
            frames = torch.from_dlpack(batch.frames)
            pixels = frames.flatten(0, 1).permute(0, 3, 1, 2).to(*self.where) / 255
            tokens = self.layers(self.patches(pixels).flatten(2).transpose(1, 2))
            return {"embedding": tokens.mean(1).unflatten(0, frames.shape[:2]).mean(1).float()}

"""Store an embedding of each video, and list the videos that are nearest to one of them.

It needs torch, transformers and duckdb.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

NEAREST = """
select list_cosine_similarity(fields.embedding, $query::float[]) as similarity, source
from clips order by similarity desc, video_id limit 10
"""


class Embedder:
    """The mean of an image model's embeddings of a clip's frames, scaled to length 1."""

    version = "1"

    def __init__(self, name: str = "facebook/dinov2-small") -> None:
        import torch
        from transformers import AutoModel, ImageProcessingMixin

        self.device, self.dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
        self.model = AutoModel.from_pretrained(name).to(self.device, self.dtype).eval()
        wanted, _ = ImageProcessingMixin.get_image_processor_dict(name)
        self.mean, self.std = (torch.tensor(wanted[key], device=self.device) for key in ("image_mean", "image_std"))

    def __call__(self, batch: Any) -> dict[str, Any]:
        import torch

        with torch.inference_mode():
            frames = torch.from_dlpack(batch.frames).to(self.device)  # [clips, T, H, W, 3]; no copy on a GPU
            pixels = ((frames.flatten(0, 1) / 255 - self.mean) / self.std).permute(0, 3, 1, 2).to(self.dtype)
            per_frame = self.model(pixel_values=pixels).last_hidden_state[:, 0].float()
            return {"embedding": torch.nn.functional.normalize(per_frame.unflatten(0, frames.shape[:2]).mean(1))}


def main() -> None:
    import duckdb

    import vidray

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+", help="videos, folders, globs or lists")
    parser.add_argument("--output", required=True, help="the dataset's folder")
    parser.add_argument("--name", default="facebook/dinov2-small", help="a model on the Hugging Face hub, or a folder")
    parser.add_argument("--frames", type=int, default=8, help="of each video")
    parser.add_argument("--like", type=int, default=0, help="the index of the clip whose neighbours to list")
    options = parser.parse_args()
    name = str(Path(options.name).resolve()) if Path(options.name).is_dir() else options.name
    try:
        dataset = vidray.materialize(
            options.inputs,
            options.output,
            frames_per_video=options.frames,
            fit="crop",
            model=Embedder,
            model_option={"name": name},
            frames=False,
            update=True,
        )
        query = dataset[options.like].fields["embedding"].tolist()
    except (vidray.VidrayError, IndexError) as error:
        sys.exit(str(error))
    database = duckdb.connect().register("clips", dataset.clips)
    for similarity, source in database.execute(NEAREST, {"query": query}).fetchall():
        print(f"{similarity:.3f}  {source}")


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    main()

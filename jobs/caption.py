"""Caption each video, or each clip of a dataset, with a video language model that runs inside the job.

It needs torch, torchvision and transformers, and for the default model num2words.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
PROMPT = "Describe this video in one sentence."


class Captioner:
    """The job gives it the frames that its processor would take, at the processor's size."""

    version = "1"

    def __init__(self, name: str, prompt: str, max_tokens: int = 128) -> None:
        import torch
        from transformers import AutoModelForImageTextToText, AutoProcessor

        self.device, self.dtype = ("cuda", torch.bfloat16) if torch.cuda.is_available() else ("cpu", torch.float32)
        self.model = AutoModelForImageTextToText.from_pretrained(name, dtype=self.dtype).to(self.device).eval()
        self.processor = AutoProcessor.from_pretrained(name)
        content = [{"type": "video"}, {"type": "text", "text": prompt}]
        self.text = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        self.max_tokens = max_tokens

    def __call__(self, batch: Any) -> dict[str, Any]:
        import torch

        clips = torch.from_dlpack(batch.frames)  # [clips, T, H, W, 3]; no copy on a GPU
        return {"caption": list(map(self.describe, clips, batch.video_metadata))}

    def describe(self, frames: Any, metadata: dict[str, Any]) -> str:
        inputs = self.processor(
            text=self.text, videos=[frames], video_metadata=[metadata], do_sample_frames=False, return_tensors="pt"
        ).to(self.device, self.dtype)
        tokens = self.model.generate(**inputs, do_sample=False, max_new_tokens=self.max_tokens)
        answer = tokens[0, inputs["input_ids"].shape[1] :]
        if len(answer) == self.max_tokens:
            raise ValueError("the answer was cut off")  # the job leaves this clip out, and goes on
        return str(self.processor.decode(answer, skip_special_tokens=True)).strip()


def main() -> None:
    import vidray

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+", help="videos, folders, globs, lists or datasets")
    parser.add_argument("--output", required=True, help="the dataset's folder")
    parser.add_argument("--processor", default=MODEL, help="the model: its name on the Hugging Face hub, or a folder")
    parser.add_argument("--frames", type=int, default=8, help="of each clip, at most")
    parser.add_argument("--prompt", default=PROMPT)
    options = parser.parse_args()
    name = str(Path(options.processor).resolve()) if Path(options.processor).is_dir() else options.processor
    try:
        dataset = vidray.materialize(
            options.inputs,
            options.output,
            processor=name,
            frames_per_video=options.frames,
            model=Captioner,
            model_option={"name": name, "prompt": options.prompt},
            frames=False,
            update=True,
        )
    except vidray.VidrayError as error:
        sys.exit(str(error))
    for index in range(min(len(dataset), 10)):
        clip = dataset[index]
        print(f"{clip.source} at {clip.timestamps[0]:.1f} s: {clip.fields['caption']}")


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    main()

"""Make a few videos, turn them into a dataset, and read it. Everything goes into ./demo."""

from pathlib import Path
from typing import Any

import av
from PIL import Image, ImageDraw

import vidray
from vidray.cli import main as vidray_command

SCENES = {"ball": ("#12355b", "#ffb400"), "box": ("#1b4332", "#ff6b6b")}


def make_videos(folder: Path) -> None:
    for label, (background, colour) in SCENES.items():
        (folder / label).mkdir(parents=True, exist_ok=True)
        for take in range(3):
            with av.open(str(folder / label / f"take{take}.mp4"), "w") as container:
                stream: Any = container.add_stream("libx264", 30, width=640, height=360)
                for number in range(50 + 25 * take):
                    image = Image.new("RGB", (640, 360), background)
                    draw = ImageDraw.Draw(image)
                    left = 150 + abs(7 * number % 520 - 260)
                    top = 250 - (number % 40) * (40 - number % 40) / 2
                    (draw.ellipse if label == "ball" else draw.rectangle)((left, top, left + 90, top + 90), colour)
                    draw.text((155, 10), str(number), "white", font_size=64)
                    container.mux(stream.encode(av.VideoFrame.from_image(image)))
                container.mux(stream.encode())
    (folder / "box/failed_download.mp4").write_text("<html>404 Not Found</html>")


def main() -> None:
    make_videos(Path("demo/videos"))
    run = "run demo/videos --output demo/dataset --sequence-length 8 --stride 4 --fit crop --label-from-folder"
    for command in (f"{run} --batch-size 2 --overwrite", "preview demo/dataset --output demo/preview.html"):
        print(f"\n$ vidray {command}", flush=True)
        status = vidray_command(command.split())
        if status:
            raise SystemExit(status)

    dataset = vidray.open("demo/dataset")
    clip = dataset[1]
    batch = next(dataset.batches(4, shuffle=True))
    print('\n>>> dataset = vidray.open("demo/dataset")')
    print(f">>> dataset[1].frames.shape\n{clip.frames.shape}")
    print(f">>> dataset[1].frame_numbers\n{clip.frame_numbers}")
    print(f">>> dataset[1].timestamps\n{clip.timestamps.round(3)}")
    print(f">>> next(dataset.batches(4, shuffle=True)).labels\n{batch.labels}")
    print("\nOpen demo/preview.html to see the clips.")


if __name__ == "__main__":
    main()

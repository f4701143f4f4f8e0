"""One small collection, packed in each way that datasets are published, by the tools that really do it."""

import subprocess
import zipfile

from .videos import encode

# Stored in this order, which is not that of their names.
NAMES = ["dog/c", "cat/b", "dog/a", "cat/d"]


def collection(folder, names=NAMES):
    for index, name in enumerate(names):
        encode(folder / f"{name}.mp4", frames=6 + index, first=10 * index, size=(64, 48))
        (folder / f"{name}.txt").write_text(f"a caption of {name}")
    return folder


def tar(archive, folder, names=NAMES):
    files = [f"./{name}{extension}" for name in names for extension in (".mp4", ".txt")]
    subprocess.run(["tar", "--auto-compress", "-cf", archive, "-C", folder, *files], check=True)
    return archive


def zipped(archive, folder, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(archive, "w", method) as file:
        for name in NAMES:
            for extension in (".mp4", ".txt"):
                file.write(folder / f"{name}{extension}", f"{name}{extension}")
    return archive


def webdataset_tar(archive, folder):
    import webdataset

    with webdataset.TarWriter(str(archive)) as writer:
        for name in NAMES:
            video, caption = (folder / f"{name}.mp4").read_bytes(), (folder / f"{name}.txt").read_text()
            facts = {"animal": name[:3], "tags": {}}
            writer.write({"__key__": name, "mp4": video, "txt": caption, "cls": int(name[0] == "d"), "json": facts})
    return archive


def hugging_face_parquet(path, folder):
    import datasets

    names = sorted(NAMES)
    columns = {
        "video": [{"bytes": (folder / f"{name}.mp4").read_bytes(), "path": f"{name}.mp4"} for name in names],
        "label": [name[:3] for name in names],
        "caption": [f"a caption of {name}" for name in names],
    }
    dataset = datasets.Dataset.from_dict(columns).cast_column("video", datasets.Video(decode=False))
    dataset.to_parquet(path, batch_size=3)
    return path

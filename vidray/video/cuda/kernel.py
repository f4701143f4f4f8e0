"""The source of resize.cu, for each kind of frame and output. This needs no GPU."""

from importlib.resources import files

from ...plan.recipe import FILTERS

SAMPLE_TYPES = {1: "unsigned char", 2: "unsigned short"}
OUTPUT_TYPES = {"uint8": "unsigned char", "float16": "Half", "float32": "float"}
FRAMES_PER_LAUNCH = 32  # a kernel's arguments may take 4 KiB


def kernel_source(sample_bytes: int, dtype: str, interpolation: str) -> str:
    definitions = {
        "SAMPLE": SAMPLE_TYPES[sample_bytes],
        "OUTPUT": OUTPUT_TYPES[dtype],
        "FILTER": FILTERS[interpolation],
        "FRAMES_PER_LAUNCH": FRAMES_PER_LAUNCH,
    }
    header = "".join(f"#define {name} {value}\n" for name, value in definitions.items())
    return header + files(__package__).joinpath("resize.cu").read_text()

"""The workloads: inputs shaped like public datasets, and what is wanted of them."""

from dataclasses import dataclass, replace

from vidray.plan.sampling import spread

LOOP_FRAMES = 300
RANGE_FRAMES = 120
Clips = list[list[int]]
Item = tuple[str, Clips]  # a file, and the frames of each clip that is wanted of it


@dataclass(frozen=True)
class Encode:
    """One generated file. A long one repeats its first LOOP_FRAMES."""

    size: tuple[int, int]
    frames: int = LOOP_FRAMES
    codec: str = "h264"
    take: int = 0  # chooses the footage


@dataclass(frozen=True)
class Workload:
    name: str
    encodes: tuple[Encode, ...]  # the files cycle through these
    files: int
    stride: int = 1
    length: int = 16
    side: int = 224
    is_spread: bool = False  # one clip for each entry
    ranges: int = 0  # in each file

    @property
    def options(self) -> dict[str, int]:
        if self.is_spread:
            return {"size": self.side, "frames_per_video": self.length}
        return {"size": self.side, "sequence_length": self.length, "stride": self.stride}

    @property
    def flags(self) -> list[str]:
        return [f"--{name.replace('_', '-')}={value}" for name, value in self.options.items()]

    def spans(self, encode: Encode) -> list[range]:
        if not self.ranges:
            return [range(encode.frames)]
        starts = (number * (encode.frames // self.ranges) + number * 37 % 150 for number in range(self.ranges))
        return [range(start, start + RANGE_FRAMES) for start in starts]

    def clips(self, encode: Encode) -> Clips:
        if self.is_spread:
            return [(span.start + spread(len(span), self.length)).tolist() for span in self.spans(encode)]
        wanted = range(0, encode.frames, self.stride)
        return [list(wanted[start : start + self.length]) for start in range(0, len(wanted), self.length)]

    def scaled(self, scale: float) -> "Workload":
        if self.files > 1:
            return replace(self, files=max(round(self.files * scale), 2))
        loops = max(round(self.encodes[0].frames * scale / LOOP_FRAMES), 1)
        return replace(self, encodes=(replace(self.encodes[0], frames=loops * LOOP_FRAMES),))


_720P = (1280, 720)
_1080P = (1920, 1080)
_WEB_SIZES = [_720P, (640, 360), _1080P, _720P, (480, 360), _720P, (720, 1280), (320, 240)]
_WEB_SIZES += [_720P, (406, 720), _1080P, _720P, (640, 480), (640, 360), _720P, (854, 480)]
_WEB = tuple(Encode(size, take=take) for take, size in enumerate(_WEB_SIZES))
_SHORT = tuple(Encode((w, 240), 36 + 6 * i, "vp9", i) for i, w in enumerate((427, 320, 427, 360, 427, 426)))
_AVI = tuple(Encode(((320, 432, 560)[i % 3], 240), 48 + 24 * (i * 4 % 9), "mpeg4", i) for i in range(9))
_TWENTY_MINUTES = (Encode(_720P, 36_000),)

WORKLOADS = [
    Workload("dense", (_WEB[2], _WEB[10]), files=256),
    Workload("long", (Encode(_720P, 108_000),), files=1, length=25),
    Workload("web", _WEB, files=900, stride=4),
    Workload("short", _SHORT, files=8000, is_spread=True),
    Workload("avi", _AVI, files=4800, stride=4),
    Workload("phone", (Encode((3840, 2160), 60, "hevc"),), files=800, stride=4),
    Workload("segments", _TWENTY_MINUTES, files=16, is_spread=True, ranges=100),
    Workload("glance", _TWENTY_MINUTES, files=1400, is_spread=True),
]
FURTHER_WORKLOADS = [
    Workload("phone-hdr", (Encode((3840, 2160), 60, "hevc-hlg"),), files=800, stride=4),
    Workload("strided", (Encode(_720P),), files=576, stride=4),
    Workload("small", (Encode((340, 256)),), files=1600, stride=4),
    Workload("sparse", (_WEB[2],), files=400, length=10, side=256, is_spread=True),
]

"""How large one clip may be. Each function gives the complaint, or None."""

from .groups import Contents, Pixels
from .values import Size

MAX_CLIP_BYTES = 8 * 2**30


def oversized_clip(pixels: Pixels, size: Size, length: int) -> str | None:
    return _past_limit(f"a clip of {length} frames of {size[0]}x{size[1]}", length * pixels.frame_bytes(*size))


def oversized_sound(contents: Contents, seconds: float) -> str | None:
    return _past_limit(f"with --audio, a clip's sound of {seconds:,.0f} s", contents.sound_bytes(seconds))


def _past_limit(what: str, size: float) -> str | None:
    if size <= MAX_CLIP_BYTES:
        return None
    return f"{what} would take {size / 2**30:.1f} GiB; the limit is {MAX_CLIP_BYTES // 2**30} GiB"

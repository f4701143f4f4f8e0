"""FFmpeg tells a GIF's frames apart by their control blocks, which a GIF without delays may leave out."""

_EXTENSION = 0x21
_IMAGE = 0x2C
_CONTROL = 0xF9
_PLAIN_CONTROL_BLOCK = bytes([_EXTENSION, _CONTROL, 4, 0, 0, 0, 0, 0])
_SCREEN_BYTES = 13
_DESCRIPTOR_BYTES = 10


def with_control_blocks(gif: bytes) -> bytes | None:
    """The same animation with a control block before each frame. None if no frame but the first lacks one."""
    lacking = []  # where such frames begin
    has_control = True
    position = _SCREEN_BYTES + _palette_bytes(gif[10])
    while position + _DESCRIPTOR_BYTES <= len(gif) and gif[position] in (_EXTENSION, _IMAGE):
        if gif[position] == _EXTENSION:
            has_control |= gif[position + 1] == _CONTROL
            position += 2
        else:
            if not has_control:
                lacking.append(position)
            has_control = False
            position += _DESCRIPTOR_BYTES + _palette_bytes(gif[position + 9]) + 1
        while position < len(gif) and gif[position]:  # its data, in pieces that each begin with their length
            position += gif[position] + 1
        position += 1
    if not lacking:
        return None
    return _PLAIN_CONTROL_BLOCK.join(
        gif[start:stop] for start, stop in zip([0, *lacking], [*lacking, None], strict=True)
    )


def _palette_bytes(flags: int) -> int:
    return 3 * 2 ** ((flags & 7) + 1) if flags & 0x80 else 0

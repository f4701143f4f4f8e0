"""The crop that a container asks for."""

import struct

import numpy as np
import pytest
from support.videos import SIZE, encode

import vidray

LEFT, TOP, RIGHT, BOTTOM = 16, 8, 32, 24


def with_clean_aperture(path):
    """The index comes after the pictures, so it may grow."""
    data = bytearray(path.read_bytes())
    kept = (SIZE[0] - LEFT - RIGHT, 1, SIZE[1] - TOP - BOTTOM, 1, LEFT - RIGHT, 2, TOP - BOTTOM, 2)
    box, position = struct.pack(">I4s8i", 40, b"clap", *kept), data.rindex(b"moov")
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        position = data.index(name, position)
        size = int.from_bytes(data[position - 4 : position])
        data[position - 4 : position] = (size + len(box)).to_bytes(4)
    data[position - 4 + size : position - 4 + size] = box
    return data


def element(kind, body):
    return bytes.fromhex(kind) + (1 << 56 | len(body)).to_bytes(8) + body


def body_at(data, start):
    width = 9 - data[start].bit_length()
    return start + width, start + width + int.from_bytes(data[start : start + width]) % (1 << 7 * width)


def with_pixel_crop(path):
    """As mkvpropedit does it: the tracks move to the file's end, and the seek head points there."""
    data = bytearray(path.read_bytes())
    segment, _ = body_at(data, (size_at := data.index(bytes.fromhex("18538067")) + 4))
    seek = data.index(bytes.fromhex("1654ae6b"))
    tracks = data.index(bytes.fromhex("1654ae6b"), seek + 1)
    first, end = body_at(data, tracks + 4)
    track = bytes(data[slice(*body_at(data, data.index(b"\xae", first + 6) + 1))])
    video = track.index(b"\xb0\x81" + bytes([SIZE[0]])) - 2
    start, stop = body_at(track, video + 1)
    crops = b"".join(
        element(kind, bytes([n]))
        for kind, n in zip(("54cc", "54bb", "54dd", "54aa"), (LEFT, TOP, RIGHT, BOTTOM), strict=True)
    )
    moved = element("1654ae6b", element("ae", track[:video] + element("e0", track[start:stop] + crops) + track[stop:]))
    data[tracks:end] = element("ec", bytes(end - tracks - 9))
    head = element(
        "114d9b74",
        element(
            "4dbb", element("53ab", bytes.fromhex("1654ae6b")) + element("53ac", (len(data) - segment).to_bytes(4))
        ),
    )
    room = data.index(bytes.fromhex("1549a966"), seek) - segment
    data[segment : segment + room] = head + element("ec", bytes(room - len(head) - 9))
    data[size_at:segment] = (1 << 56 | len(data) + len(moved) - segment).to_bytes(8)
    return data + moved


@pytest.mark.parametrize(("name", "crop"), [("a.mp4", with_clean_aperture), ("a.mkv", with_pixel_crop)])
def test_it_is_applied(name, crop, device, tmp_path):
    options = {"size": "source", "color": "gray", "device": device}
    whole = next(vidray.read_video(path := encode(tmp_path / name), **options)).frames
    path.write_bytes(crop(path))
    assert np.array_equal(next(vidray.read_video(path, **options)).frames, whole[:, TOP:-BOTTOM, LEFT:-RIGHT])

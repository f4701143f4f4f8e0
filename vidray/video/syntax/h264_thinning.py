"""Drop the H.264 reference pictures that no wanted picture depends on, such as the middle of a B-pyramid.

Merely leaving one out would make a gap in the frame numbers, which each decoder fills in its own way. So the pictures
that stay get new slice headers, which number them without gaps, name each of their references, and release a picture
after its last use. That is a valid stream, with the same slice data, reference lists and order counts, and so the same
pixels. Wherever this cannot be shown, nothing is dropped.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter

from .base import Irregular
from .h264_parameters import IDR, PPS, SLICE, SPS, PictureSet, Sequence, read_plain_picture_set, read_sequence
from .h264_slices import Slice, Steps, read_slice
from .nal import nearest_order, unescaped

_Part = bytes | tuple[Slice, list["_Picture"]]  # with a slice come its reference lists, end to end
_shared_facts = attrgetter("number", "order_bits", "releases")  # of all slices of a picture


@dataclass(eq=False, slots=True)
class _Picture:
    position: int
    first: Slice
    number: int  # these two do not wrap round
    order: int
    held: list["_Picture"]  # the references that a decoder has at this point, newest first
    parts: list[_Part] = field(init=False)
    last_use: int = -1
    new_number: int = 0


def thin(packets: list[list[bytes]], wanted: list[bool]) -> dict[int, list[bytes]] | None:
    """The units of the pictures to decode, by position.

    `packets` is one or more spans that each start at an IDR picture, lack no reference, and end at a wanted picture.
    """
    try:
        kept = _needed(_follow_references(packets), wanted)
        return _renumbered(kept) if len(kept) < len(packets) else None
    except (Irregular, ValueError, LookupError):  # the decoder is the judge of damage
        return None


def _follow_references(packets: list[list[bytes]]) -> list[_Picture]:
    sequences: dict[int, Sequence] = {}
    picture_sets: dict[int, PictureSet] = {}
    pictures: list[_Picture] = []
    held: list[_Picture] = []
    for position, units in enumerate(packets):
        picture = None
        parts: list[_Part] = []
        for unit in units:
            if (kind := unit[0] & 31) in (SLICE, IDR):
                part = read_slice(unit, sequences, picture_sets)
                if not picture:
                    picture = _place(position, part, held)
                elif _shared_facts(part) != _shared_facts(picture.first):
                    raise Irregular("slices disagree")
                parts.append((part, _references(picture, part)))
                continue
            if kind == SPS:
                identifier, sequences[identifier] = read_sequence(unescaped(unit[1:]))
            elif kind == PPS:
                identifier, picture_sets[identifier] = read_plain_picture_set(unescaped(unit[1:]))
            parts.append(unit)
        if not picture:
            raise Irregular("a packet holds no picture")
        picture.parts = parts
        pictures.append(picture)
        held = _held_after(picture)
    return pictures


def _place(position: int, first: Slice, held: list[_Picture]) -> _Picture:
    if first.unit[0] & 31 == IDR:
        number, previous_order, held = 0, 0, []
    else:
        number, previous_order = held[0].number + 1, held[0].order
    if first.number != number % (1 << first.sequence.frame_number_bits):
        raise Irregular("a gap in the frame numbers")
    order = nearest_order(previous_order, first.order_bits, first.sequence.order_bits)
    return _Picture(position, first, number, order, held)


def _references(picture: _Picture, part: Slice) -> list[_Picture]:
    held, number, order = picture.held, picture.number, picture.order
    offsets = tuple([(other.number - number, other.order - order) for other in held])
    places = _list_places(offsets, part.list_lengths, part.list_steps, part.sequence.frame_number_bits)
    return [held[place] for place in places]


@lru_cache(1024)  # encoders repeat a few patterns
def _list_places(offsets: tuple[tuple[int, int], ...], lengths: tuple[int, ...], steps: Steps, width: int) -> list[int]:
    """A slice's lists, by section 8.2.4 of the standard. Offsets are each reference's number and order less its own."""
    defaults = [list(range(len(offsets)))][: len(lengths)]
    if len(lengths) == 2:
        in_order = sorted(defaults[0], key=lambda place: offsets[place][1])
        earlier = [place for place in reversed(in_order) if offsets[place][1] < 0]
        later = in_order[len(earlier) :]
        defaults = [earlier + later, later + earlier]
        if defaults[0] == defaults[1]:
            defaults[1][:2] = defaults[1][1::-1]
    places, numbers = [], [number for number, _ in offsets]
    for default, length, list_steps in zip(defaults, lengths, steps, strict=True):
        chosen, number = default[:length], 0
        for index, step in enumerate(list_steps):
            number = -((-number - step) % (1 << width))
            named = numbers.index(number)
            chosen[index:] = [named, *(place for place in chosen[index:] if place != named)]
            del chosen[length:]
        if len(chosen) < length or len(list_steps) > length:
            raise Irregular("a list names more references than there are")
        places += chosen
    return places


def _held_after(picture: _Picture) -> list[_Picture]:
    first, most = picture.first, max(picture.first.sequence.most_references, 1)
    if not first.unit[0] & 0x60:
        return picture.held
    if first.releases is None:
        return [picture, *picture.held[: most - 1]]
    staying = [other for other in picture.held if picture.number - other.number not in first.releases]
    if len(staying) != len(picture.held) - len(first.releases) or len(staying) >= most:
        raise Irregular("the references that are released do not add up")
    return [picture, *staying]


def _needed(pictures: list[_Picture], wanted: list[bool]) -> list[_Picture]:
    kept: list[_Picture] = []
    for picture in reversed(pictures):
        if wanted[picture.position] or picture.last_use >= 0 or _must_stay(picture, kept[-1]):
            kept.append(picture)
            for part in picture.parts:
                for other in () if isinstance(part, bytes) else part[1]:
                    if other.last_use < 0:
                        other.last_use = picture.position
    return kept[::-1]


def _must_stay(picture: _Picture, next_kept: _Picture) -> bool:
    has_parameters = any(isinstance(part, bytes) and part[0] & 31 in (SPS, PPS) for part in picture.parts)
    return has_parameters or not picture.held or not _may_follow(picture.held[0], next_kept)


def _may_follow(reference: _Picture, picture: _Picture) -> bool:
    """A header has only the low bits of the order count. The others come from the last reference picture."""
    return nearest_order(reference.order, picture.first.order_bits, picture.first.sequence.order_bits) == picture.order


def _renumbered(pictures: list[_Picture]) -> dict[int, list[bytes]]:
    packets: dict[int, list[bytes]] = {}
    held: list[_Picture] = []  # by the new stream's decoder, oldest first
    for picture in pictures:
        if not picture.held:
            held = [picture]
            packets[picture.position] = [part if isinstance(part, bytes) else part[0].unit for part in picture.parts]
            continue
        if not _may_follow(held[-1], picture):
            raise Irregular("the order counts would be too far apart")
        number = picture.new_number = held[-1].new_number + 1
        releases, position = [], picture.position
        if picture.first.unit[0] & 0x60:
            releases = [number - other.new_number for other in held if other.last_use <= position]
            held = [other for other in held if other.last_use > position] + [picture]
        # A decoder that holds no more than it did before cannot be forced to show a picture out of turn.
        elif not set(held).issubset(picture.held):
            raise Irregular("a reference would be held for longer")
        units = packets[position] = []
        for part in picture.parts:
            if isinstance(part, bytes):
                units.append(part)
            else:
                units.append(part[0].rewritten(number, [number - other.new_number for other in part[1]], releases))
    return packets

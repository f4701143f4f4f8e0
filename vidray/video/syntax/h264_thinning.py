"""Drop the H.264 reference pictures that no wanted picture depends on, such as the middle of a B-pyramid.

Merely leaving one out would make a gap in the frame numbers, which each decoder fills in its own way. So the pictures
that stay get new slice headers, which number them without gaps, name each of their references, and release a picture
after its last use. That is a valid stream, with the same slice data, reference lists and order counts, and so the same
pixels. Wherever this cannot be shown, nothing is dropped.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from operator import attrgetter

from .base import Irregular
from .h264_parameters import IDR, PPS, SLICE, SPS, PictureSet, Sequence, read_plain_picture_set, read_sequence
from .h264_slices import Slice, read_slice
from .nal import nearest_order, unescaped

_by_order = attrgetter("order")


@dataclass(eq=False, slots=True)
class _Picture:
    position: int
    first: Slice
    number: int  # these two do not wrap round
    order: int
    held: list["_Picture"]  # the references that a decoder has at this point, newest first
    parts: list[bytes | tuple[Slice, list[list["_Picture"]]]] = field(default_factory=list)
    last_use: int = -1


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
        parts: list[bytes | Slice] = []
        for unit in units:
            if (kind := unit[0] & 31) == SPS:
                identifier, sequences[identifier] = read_sequence(unescaped(unit[1:]))
            elif kind == PPS:
                identifier, picture_sets[identifier] = read_plain_picture_set(unescaped(unit[1:]))
            parts.append(read_slice(unit, sequences, picture_sets) if kind in (SLICE, IDR) else unit)
        picture = _place(position, [part for part in parts if isinstance(part, Slice)], held)
        picture.parts = [(part, _lists(picture, part)) if isinstance(part, Slice) else part for part in parts]
        pictures.append(picture)
        held = _held_after(picture)
    return pictures


def _place(position: int, slices: list[Slice], held: list[_Picture]) -> _Picture:
    first, sequence = slices[0], slices[0].sequence
    if first.unit[0] & 31 == IDR:
        number, previous_order, held = 0, 0, []
    else:
        number, previous_order = held[0].number + 1, held[0].order
    facts = (number % (1 << sequence.frame_number_bits), first.order_bits, first.releases)
    if any((part.number, part.order_bits, part.releases) != facts for part in slices):
        raise Irregular("a gap in the frame numbers, or slices that disagree")
    return _Picture(position, first, number, nearest_order(previous_order, first.order_bits, sequence.order_bits), held)


def _lists(picture: _Picture, part: Slice) -> list[list[_Picture]]:
    """The slice's reference lists, by section 8.2.4 of the standard."""
    held, numbers = picture.held, 1 << part.sequence.frame_number_bits
    defaults = [held][: len(part.list_lengths)]
    if len(part.list_lengths) == 2:
        in_order = sorted(held, key=_by_order)
        earlier = [other for other in reversed(in_order) if other.order < picture.order]
        later = in_order[len(earlier) :]
        defaults = [earlier + later, later + earlier]
        if defaults[0] == defaults[1]:
            defaults[1][:2] = defaults[1][1::-1]
    lists = []
    for default, length, steps in zip(defaults, part.list_lengths, part.list_steps, strict=True):
        chosen, number = default[:length], picture.number
        for index, step in enumerate(steps):
            number = picture.number - (picture.number - number - step) % numbers
            named = held[[other.number for other in held].index(number)]
            chosen[index:] = [named, *(other for other in chosen[index:] if other is not named)]
            del chosen[length:]
        if len(chosen) < length or len(steps) > length:
            raise Irregular("a list names more references than there are")
        lists.append(chosen)
    return lists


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
                for references in () if isinstance(part, bytes) else part[1]:
                    for other in references:
                        other.last_use = max(other.last_use, picture.position)
    return kept[::-1]


def _must_stay(picture: _Picture, next_kept: _Picture) -> bool:
    has_parameters = any(isinstance(part, bytes) and part[0] & 31 in (SPS, PPS) for part in picture.parts)
    return has_parameters or not picture.held or not _may_follow(picture.held[0], next_kept)


def _may_follow(reference: _Picture, picture: _Picture) -> bool:
    """A header has only the low bits of the order count. The others come from the last reference picture."""
    return nearest_order(reference.order, picture.first.order_bits, picture.first.sequence.order_bits) == picture.order


def _renumbered(pictures: list[_Picture]) -> dict[int, list[bytes]]:
    packets: dict[int, list[bytes]] = {}
    numbers: dict[_Picture, int] = {}  # of the references that the decoder holds, oldest first
    for picture in pictures:
        if not picture.held:
            numbers = {picture: 0}
            packets[picture.position] = [part if isinstance(part, bytes) else part[0].unit for part in picture.parts]
            continue
        newest = next(reversed(numbers))
        if not _may_follow(newest, picture):
            raise Irregular("the order counts would be too far apart")
        number, is_reference = numbers[newest] + 1, picture.first.unit[0] & 0x60
        spent = [other for other in numbers if other.last_use <= picture.position] if is_reference else []
        # A decoder that holds no more than it did before cannot be forced to show a picture out of turn.
        if not is_reference and not set(numbers).issubset(picture.held):
            raise Irregular("a reference would be held for longer")
        releases = [number - numbers[other] for other in spent]
        units = packets[picture.position] = []
        for part in picture.parts:
            if isinstance(part, bytes):
                units.append(part)
            else:
                steps = [[b - a for a, b in pairwise([number, *map(numbers.__getitem__, one)])] for one in part[1]]
                units.append(part[0].rewritten(number, steps, releases))
        if is_reference:
            numbers = {other: numbers[other] for other in numbers if other not in spent} | {picture: number}
    return packets

"""The logic of the machine code between NVIDIA's parser and decoder. Python stands in for both, so it needs no GPU."""

import ctypes

import numpy as np
import pytest

from vidray.video.cuda.card import Capabilities
from vidray.video.cuda.nvdec.direct import structures
from vidray.video.cuda.nvdec.direct.parser import feed_packets, load_callbacks
from vidray.video.cuda.nvdec.direct.state import Failure, ParserState
from vidray.video.cuda.nvdec.direct.structures import CodedPicture, Copy, NewSize, Packet, ShownPicture, VideoFormat

WIDTH, HEIGHT, CODED_HEIGHT, PITCH, SURFACES = 6, 4, 8, 16, 3
DECODED, DAMAGED = 2, 9


def c_function(arguments, function):
    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * arguments)(function)


def video_format(**changes):
    size = {"coded_width": 8, "coded_height": CODED_HEIGHT, "right": WIDTH, "bottom": HEIGHT}
    return VideoFormat(**{**size, "surfaces": SURFACES, **changes})


def surface_of(number):
    """Luma and chroma, with the rows and columns beyond the picture."""
    return (np.arange(2 * CODED_HEIGHT * PITCH) + 7 * number).astype(np.uint8).reshape(2, CODED_HEIGHT, PITCH)


class Driver:
    """A packet is one byte, its picture's number. Each picture is shown at once, and takes two looks to decode."""

    def __init__(self, keep, capacity=99, damaged=None, refused=None, found=None):
        self.keep, self.damaged, self.refused, self.found = np.array(keep, np.int64), damaged, refused, found
        self.buffer = np.zeros((capacity, HEIGHT * 3 // 2, WIDTH), np.uint8)
        self.held, self.looks, self.mapped = {}, {}, []
        self.decoded_when_mapped = []
        self.state = state = ParserState(format=video_format(), keep=self.keep.ctypes.data, pictures=len(keep))
        state.buffer, state.capacity, state.plane_rows = self.buffer.ctypes.data, capacity, (HEIGHT, HEIGHT // 2, 0)
        state.copy.row_bytes = state.copy.target.pitch = WIDTH
        self.size, self.resized, self.running_callback = NewSize(coded_size=(8, CODED_HEIGHT)), [], None
        state.decoder_size = ctypes.addressof(self.size)
        arguments = {"parse": 2, "resize": 2, "decode": 2, "get_status": 3, "map": 5, "unmap": 2, "copy": 2, "sleep": 1}
        self.functions = {name: c_function(count, getattr(self, name)) for name, count in arguments.items()}
        for name, function in self.functions.items():
            setattr(state.functions, name, ctypes.cast(function, ctypes.c_void_p).value)

    def give(self, numbers, ends_passage=True):
        feed_packets(self.state, [bytes([number]) for number in numbers], ends_passage)
        return self.state.failure

    def call_back(self, name, structure):
        self.running_callback = name
        return c_function(2, load_callbacks()[name])(ctypes.addressof(self.state), ctypes.addressof(structure))

    def resize(self, decoder, address):
        size = NewSize.from_address(address)
        self.resized.append((self.running_callback, *size.coded_size, *size.output_size))
        return 0

    def parse(self, parser, address):
        packet = Packet.from_address(address)
        if packet.flags == structures.END_OF_STREAM:
            return 0
        (self.number,) = ctypes.string_at(packet.address, packet.size)
        surface = self.number % SURFACES
        went_well = (
            self.call_back("on_format", self.found or video_format()) == SURFACES
            and self.call_back("on_decode", CodedPicture(surface=surface))
            and self.call_back("on_display", ShownPicture(surface))
        )
        return 0 if went_well else 999

    def decode(self, decoder, address):
        self.held[CodedPicture.from_address(address).surface] = self.number
        return 2 if self.number == self.refused else 0

    def get_status(self, decoder, surface, address):
        number = self.held[surface]
        self.looks[number] = self.looks.get(number, 0) + 1
        final = DAMAGED if number == self.damaged else DECODED
        ctypes.c_int.from_address(address).value = structures.IN_PROGRESS if self.looks[number] == 1 else final
        return 0

    def map(self, decoder, surface, address_at, pitch_at, parameters):
        self.mapped.append(self.held[surface])
        self.decoded_when_mapped.append(max(self.held.values()) + 1)
        self.surface = surface_of(self.mapped[-1])
        ctypes.c_int64.from_address(address_at).value = self.surface.ctypes.data
        ctypes.c_uint.from_address(pitch_at).value = PITCH
        return 0

    def copy(self, address, stream):
        copy = Copy.from_address(address)
        for row in range(copy.rows):
            target, source = (end.address + row * end.pitch for end in (copy.target, copy.source))
            ctypes.memmove(target, source, copy.row_bytes)
        return 0

    def unmap(self, decoder, address):
        return 0

    def sleep(self, microseconds):
        return 0


def test_only_wanted_pictures_are_copied_and_all_are_checked():
    driver = Driver([-1, 1, -1, -1, 4, -1, 6, -1], capacity=2)
    for numbers, wanted in ((range(5), [1, 4]), (range(5, 8), [6])):
        assert not driver.give(numbers, ends_passage=7 in numbers)
        assert driver.state.copied == len(wanted)
        for frame, (luma, chroma) in zip(driver.buffer, map(surface_of, wanted), strict=False):
            assert np.array_equal(frame, np.vstack([luma[:HEIGHT, :WIDTH], chroma[: HEIGHT // 2, :WIDTH]]))
    assert driver.mapped == [1, 4, 6]
    assert driver.state.shown == 8
    assert driver.looks == dict.fromkeys(range(8), 2)


def test_wanted_pictures_are_mapped_together_just_before_a_surface_is_needed_again():
    driver = Driver(range(8))
    assert not driver.give(range(8))
    assert driver.mapped == list(range(8))
    assert driver.decoded_when_mapped == [3, 3, 3, 6, 6, 6, 8, 8]


@pytest.mark.parametrize("damaged", range(8))
def test_damage_in_any_picture_is_heard(damaged):
    assert Driver([-1, 1, -1, -1, 4, -1, 6, -1], damaged=damaged).give(range(8)) == Failure.DAMAGE


@pytest.mark.parametrize(("keep", "capacity"), [([0, -1], 9), ([0, 1, 2], 2)])
def test_nothing_is_read_or_written_past_the_end(keep, capacity):
    driver = Driver(keep, capacity)
    assert driver.give(range(3)) == Failure.MORE_PICTURES
    assert 2 not in driver.mapped


def test_the_drivers_first_refusal_is_kept():
    driver = Driver([0, 1, 2], refused=1)
    assert (driver.give(range(3)), driver.state.status, driver.mapped) == (Failure.REFUSED, 2, [])


@pytest.mark.parametrize(
    "change", [{"surfaces": SURFACES + 1}, {"coded_height": 16}, {"right": 8}, {"top": 2}, {"bits_above_8": 2}]
)
def test_no_picture_of_another_format_is_decoded(change):
    driver = Driver([0], found=video_format(**change))
    assert driver.give([0]) == Failure.OTHER_FORMAT
    assert not driver.held
    assert bytes(driver.state.found_format) == bytes(driver.found)


def test_a_decoder_changes_its_size_once_and_within_the_sequence_callback():
    driver = Driver([0, 1])
    driver.size.coded_size = (64, 64)
    assert not driver.give(range(2))
    assert driver.resized == [("on_format", 8, CODED_HEIGHT, 8, CODED_HEIGHT)]


# As `offsetof` gives them for the SDK's headers on 64-bit Linux.
OFFSETS = {
    VideoFormat: "bits_above_8 13 surfaces 15 coded_width 16 coded_height 20 left 24 top 28 right 32 bottom 36 "
    "chroma_format 40",
    structures.ParserParameters: "surfaces 4 display_delay 16 user_data 40 on_format 48 on_decode 56 on_display 64",
    Packet: "flags 0 size 8 address 16",
    CodedPicture: "surface 8",
    ShownPicture: "surface 0",
    structures.DecoderParameters: "surfaces 16 codec 24 chroma_format 28 flags 32 bits_above_8 40 largest_size 56 "
    "output_format 88 output_size 96 output_surfaces 112",
    NewSize: "coded_size 0 output_size 8 surfaces 16",
    structures.MapParameters: "is_progressive 0 cuda_stream 56",
    structures.DecodeStatus: "status 0",
    structures.CopyEnd: "memory_type 16 address 32 pitch 48",
    Copy: "target 56 row_bytes 112 rows 120",
    Capabilities: "bits_above_8 8 is_supported 24 engines 25 max_width 28 max_height 32 max_macroblocks 36 "
    "min_width 40 min_height 42",
}


@pytest.mark.parametrize("structure", OFFSETS)
def test_the_fields_lie_where_the_sdk_has_them(structure):
    names = OFFSETS[structure].split()[::2]
    assert " ".join(f"{name} {getattr(structure, name).offset}" for name in names) == OFFSETS[structure]


def test_the_structures_have_the_sdks_sizes():
    sizes = {"ParserParameters": 136, "DecoderParameters": 176, "NewSize": 128, "MapParameters": 264}
    sizes |= {"DecodeStatus": 192, "Packet": 32, "Copy": 128}
    assert {name: ctypes.sizeof(getattr(structures, name)) for name in sizes} == sizes

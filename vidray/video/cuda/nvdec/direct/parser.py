"""NVIDIA's parser, which takes a passage's packets, and has callbacks.py decode them and copy the wanted pictures."""

import ctypes
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from ....native.machine_code import load_functions
from ...libraries import CUVID, call, find_function
from .state import DRIVER_FUNCTIONS, Functions, ParserState
from .structures import ParserParameters

_DISPLAY_DELAY = 2  # so that the engine has pictures to decode while one is mapped
_FeedPackets = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_int64] * 3)


@contextmanager
def parsing(state: ParserState, codec: int) -> Iterator[None]:
    """Give the state a new parser, which knows nothing of earlier streams."""
    code = load_callbacks()
    parameters = ParserParameters(
        codec=codec,
        surfaces=1,  # until `on_format` says
        display_delay=_DISPLAY_DELAY,
        user_data=ctypes.addressof(state),
        on_format=code["on_format"],
        on_decode=code["on_decode"],
        on_display=code["on_display"],
    )
    parser = ctypes.c_void_p()
    state.functions = _driver_functions()
    call(CUVID, "cuvidCreateVideoParser", ctypes.byref(parser), ctypes.byref(parameters))
    state.parser = parser.value
    try:
        yield
    finally:
        call(CUVID, "cuvidDestroyVideoParser", parser)


def feed_packets(state: ParserState, packets: list[bytes], ends_passage: bool) -> None:
    sizes = array("q", map(len, packets))
    function = _FeedPackets(load_callbacks()["feed_packets"])
    function(ctypes.addressof(state), b"".join(packets), *sizes.buffer_info(), ends_passage)


@cache
def load_callbacks() -> dict[str, int]:
    """The addresses of the functions in callbacks.py."""
    return load_functions(f"{__package__}.callbacks", "feed_packets", "on_format", "on_decode", "on_display")


@cache
def _driver_functions() -> Functions:
    addresses = {
        name: ctypes.cast(find_function(*place), ctypes.c_void_p).value for name, place in DRIVER_FUNCTIONS.items()
    }
    return Functions(**addresses)

"""The error by which a decoder or a demuxer asks for a deeper probe."""


class Mismatch(Exception):
    """A decoder's output is not what the packets promised. The video must be done again, straight through."""

"""NVDEC, fed through the driver's own library. It is an optimisation, for the cards on which it has been run.

PyNvVideoCodec sets the pace with small files. It copies every picture, wanted or not, takes a call from Python for
each packet of VP9, and frees its memory for each new size.
"""

"""NVDEC, through the driver's own library.

PyNvVideoCodec would set the pace with small files. It either copies every picture, wanted or not, or leaves the others
unchecked for damage. It also takes a call from Python for each packet of VP9, and frees its memory for each new size.
"""

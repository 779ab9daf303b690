"""Reads a capture's chunks through the real schema."""

import struct
from pathlib import Path

import zstandard
from synthetic import chunk_class


def encoded_chunks(file):
    data, at = Path(file).read_bytes(), 12
    while at < len(data):
        (length,) = struct.unpack_from("<I", data, at + 4)
        yield data[at : at + 8 + length]
        at += 8 + length


def chunks(file):
    return [chunk_class().FromString(zstandard.decompress(encoded[8:])) for encoded in encoded_chunks(file)]

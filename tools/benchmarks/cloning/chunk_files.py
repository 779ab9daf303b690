"""Reads and writes capture files, by the schemas' Python modules that a folder holds."""

import importlib
import struct
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

HEADER = b"\x89GPUPROF" + struct.pack("<I", 1)


def schema_in(folder: Path, name: str) -> Any:
    sys.path.append(str(folder))
    return importlib.import_module(f"proto.{name}_pb2")


def read_chunks(file: Path, schema: Any) -> Iterator[Any]:
    """Without a last one that is not whole."""
    zstandard, data, at = importlib.import_module("zstandard"), file.read_bytes(), len(HEADER)
    while at + 8 <= len(data) and (end := at + 8 + struct.unpack_from("<I", data, at + 4)[0]) <= len(data):
        yield schema.Chunk.FromString(zstandard.decompress(data[at + 8 : end]))
        at = end


def write_chunks(file: Path, chunks: Iterable[Any]) -> None:
    compressor = importlib.import_module("zstandard").ZstdCompressor(write_checksum=True)
    with file.open("wb") as output:
        output.write(HEADER)
        for chunk in chunks:
            frame = compressor.compress(chunk.SerializeToString())
            output.write(struct.pack("<4sI", b"CHNK", len(frame)) + frame)

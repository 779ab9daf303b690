"""Copies a capture for the repository, without the folders and the name of the machine that recorded it."""

import functools
import importlib
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from cases.case import ROOT

HEADER_BYTES = 12
CHUNK_HEADER = struct.Struct("<4sI")


@functools.cache
def chunk_class() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        compiler = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}", f"--python_out={folder}"]
        subprocess.run([*compiler, "proto/capture.proto"], check=True)
        sys.path.append(folder)
        return importlib.import_module("proto.capture_pb2").Chunk


def rename(value: Any, folders: dict[str, str]) -> Any:
    """Of a field that is no message."""
    for old, new in folders.items():
        if isinstance(value, str):
            value = value.replace(old, new)
        elif isinstance(value, bytes):
            value = value.replace(old.encode(), new.encode())
    return value


def rename_in(message: Any, folders: dict[str, str]) -> None:
    for field, value in message.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for part in value if field.is_repeated else [value]:
                rename_in(part, folders)
        elif field.type in (field.TYPE_STRING, field.TYPE_BYTES) and field.is_repeated:
            value[:] = [rename(each, folders) for each in value]
        elif field.type in (field.TYPE_STRING, field.TYPE_BYTES):
            setattr(message, field.name, rename(value, folders))


def write_fixture(capture: Path, fixture: Path, folders: dict[str, str]) -> None:
    """`folders` has the new name of each, those within another first."""
    zstandard = importlib.import_module("zstandard")
    compressor = zstandard.ZstdCompressor(level=19, write_checksum=True)
    data = capture.read_bytes()
    with fixture.open("wb") as output:
        at = output.write(data[:HEADER_BYTES])
        while at < len(data):
            tag, length = CHUNK_HEADER.unpack_from(data, at)
            at += CHUNK_HEADER.size + length
            chunk = chunk_class().FromString(zstandard.decompress(data[at - length : at]))
            rename_in(chunk, folders)
            if chunk.HasField("info"):
                chunk.info.host = "node1"
            for process in chunk.processes:
                del process.variables[:]
            frame = compressor.compress(chunk.SerializeToString())
            output.write(CHUNK_HEADER.pack(tag, len(frame)) + frame)

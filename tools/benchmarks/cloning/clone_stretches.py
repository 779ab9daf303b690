"""Makes a ring an hour long, by putting copies of its first stretch before that.

    clone_stretches.py FOLDER

FOLDER holds the schemas' Python modules, and the state directory `state` of a daemon that is not running.
"""

import sys
from pathlib import Path

from chunk_files import read_chunks, schema_in, write_chunks

HOUR = 3600 * 10**9


def main() -> None:
    folder = Path(sys.argv[1])
    capture, ring = schema_in(folder, "capture"), schema_in(folder, "ring")
    first = min((folder / "state/recorder").glob("*.gpuprof"))
    index = ring.Index.FromString(first.with_suffix(".index").read_bytes())
    chunks = list(read_chunks(first, capture))
    length = chunks[-1].end_ns - chunks[0].begin_ns
    for _ in range(HOUR // length):
        index.begin_ns -= length
        for chunk in chunks:
            chunk.ClearField("end")
            chunk.begin_ns -= length
            chunk.end_ns -= length
            for record in (*chunk.usage, *chunk.page_counts, *chunk.step_counts, *chunk.wait_surveys):
                record.time_ns -= length
        stem = first.with_name(f"{index.ring}-{index.begin_ns:020}")
        write_chunks(stem.with_suffix(".gpuprof"), chunks)
        stem.with_suffix(".index").write_bytes(index.SerializeToString())


if __name__ == "__main__":
    main()

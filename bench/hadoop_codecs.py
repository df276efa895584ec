#!/usr/bin/env python3
"""Compresses a file as Hadoop's codecs do: `hadoop_codecs.py FILE.deflate` (or .snappy, or .lz4) reads FILE."""

import struct
import sys
import zlib
from pathlib import Path

import pyarrow as pa

BLOCK_BYTES = 200_000


def main() -> None:
    target = Path(sys.argv[1])
    deflater = zlib.compressobj()
    with open(target.with_suffix(""), "rb") as plain, open(target, "wb") as packed:
        while block := plain.read(BLOCK_BYTES):
            if target.suffix == ".deflate":
                packed.write(deflater.compress(block))
            else:
                piece = pa.compress(block, {".snappy": "snappy", ".lz4": "lz4_raw"}[target.suffix], asbytes=True)
                packed.write(struct.pack(">II", len(block), len(piece)) + piece)
        packed.write(deflater.flush() if target.suffix == ".deflate" else b"")


if __name__ == "__main__":
    main()

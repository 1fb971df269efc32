"""Reads a text file, plain or gzipped, in UTF-8 blocks of whole lines."""

import codecs
import gzip
import io
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np
import webencodings

from monitor.model.errors import InputError

BLOCK_BYTES = 4 * 2**20
MAX_LINE_BYTES = 16 * 2**20
MAX_LINES_PER_CELL = 100

# Undecodable bytes become ASCII SUB: a file may hold a real U+FFFD, and one byte is quick to find.
CORRUPT = "\x1a"
codecs.register_error("replace_with_sub", lambda error: (CORRUPT, getattr(error, "end")))  # noqa: B009


def describe_encoding_error(location: str, encoding: str) -> str:
    return (
        f"{location} is not {encoding.removesuffix('-sig')} text; name the encoding with"
        " --encoding or files.encoding, such as cp1252 or utf-16-le"
    )


def read_blocks(
    path: Path, encoding: str, *, is_quoted: bool = False, block_bytes: int | None = None
) -> Iterator[tuple[bytes, float]]:
    """Yield each block with the fraction of the file read. With `is_quoted`, cells span lines."""
    block_bytes, file_bytes = block_bytes or BLOCK_BYTES, max(path.stat().st_size, 1)
    with path.open("rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
        # A byte order mark takes precedence over `encoding`.
        default = webencodings.Encoding(encoding, codecs.lookup(encoding))
        codec = webencodings.decode(stream.peek(3)[:3], default, "replace")[1].codec_info
        text = io.TextIOWrapper(stream, codec.name, "replace_with_sub")
        chunk = text.read(block_bytes).removeprefix("\ufeff")
        while chunk:
            chunk += _read_line(text)  # In place, unlike a join.
            block = chunk.encode()
            if is_quoted and count_byte(block, b'"') % 2:
                block += _read_rest_of_cell(text).encode()
            yield block if block.endswith(b"\n") else block + b"\n", raw.tell() / file_bytes
            chunk = text.read(block_bytes)


def count_byte(block: bytes, byte: bytes) -> int:
    """Like `block.count(byte)`, but vectorized."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == byte[0])) if byte in block else 0


def _read_rest_of_cell(text: TextIO) -> str:
    """Read up to the line that closes a quoted cell."""
    lines = [_read_line(text)]
    while lines[-1].count('"') % 2 == 0 and len(lines) < MAX_LINES_PER_CELL:
        lines.append(_read_line(text))
    return "".join(lines)


def _read_line(text: TextIO) -> str:
    if len((line := text.readline(MAX_LINE_BYTES + 1)).encode()) > MAX_LINE_BYTES:
        raise InputError(f"a line is over {MAX_LINE_BYTES:,} bytes; split it into rows")
    return line

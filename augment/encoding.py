"""A sample as the members of a shard."""

import struct
import zlib
from typing import Any

import numpy as np
import orjson
import simplejpeg

from kilopose.calib.arrays import Bytes

JPEG_QUALITY = 90


def encode(item: dict[str, Any], *, binary_mask: bool) -> list[tuple[bytes, bytes]]:
    """(suffix, content) of each member."""
    labels = dict(item)
    members = [(b".jpg", simplejpeg.encode_jpeg(labels.pop("image"), JPEG_QUALITY, "RGB", "420"))]
    if "mask" in labels:
        members.append((b".mask.png", encode_mask(labels.pop("mask"), binary=binary_mask)))
    return [*members, (b".json", orjson.dumps(labels, option=orjson.OPT_SERIALIZE_NUMPY))]


def encode_mask(mask: Bytes, *, binary: bool) -> bytes:
    """A grey PNG, of one bit a pixel if `binary`. Image libraries take five times as long over it."""
    rows = np.packbits(mask, axis=1) if binary else mask
    lines = np.zeros((len(rows), 1 + rows.shape[1]), np.uint8)  # each starts with its filter: none
    lines[:, 1:] = rows
    header = struct.pack(">IIBBBBB", mask.shape[1], mask.shape[0], 1 if binary else 8, 0, 0, 0, 0)
    deflate = zlib.compressobj(1, zlib.DEFLATED, 12, 4)  # small tables are quicker to set up
    chunks = (b"IHDR" + header, b"IDAT" + deflate.compress(lines.data) + deflate.flush(), b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)

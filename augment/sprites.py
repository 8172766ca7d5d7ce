"""Put a person on a background.

A sprite is a cut-out stored as runs of pixels along its rows. Transparent pixels take no room, and opaque ones are
copied without blending.
"""

from typing import NamedTuple

import numpy as np

from kilopose.calib.arrays import Bytes, Ints
from kilopose.render.jit import inline, lean_kernel, signed, unsigned
from kilopose.render.view import HALF_COVERED


class Sprite(NamedTuple):
    runs: Ints  # (N, 4) int16: row, first column, length, and bytes a pixel: 3 for opaque RGB, 4 for premultiplied RGBA
    pixels: Bytes  # those of every run, in order


def pack(rgba: Bytes) -> Sprite:
    """The sprite of premultiplied RGBA (H, W, 4)."""
    rgba = np.ascontiguousarray(rgba)
    runs, pixels = np.empty((rgba.size // 4, 4), np.int16), np.empty(rgba.size, np.uint8)
    run_count, byte_count = _pack(rgba.view(np.uint32)[..., 0], runs, pixels)
    return Sprite(runs[:run_count].copy(), pixels[:byte_count].copy())


def unpack(sprite: Sprite, width: int, height: int) -> Bytes:
    rgba = np.zeros((height, width, 4), np.uint8)
    _unpack(*sprite, rgba.view(np.uint32).reshape(height, width))
    return rgba


def paste(sprite: Sprite, right: int, down: int, background: Bytes, *, binary: bool) -> tuple[Bytes, Bytes]:
    """The image and mask of a sprite moved by whole pixels. With `binary`, the mask is 0 or 255."""
    height, width, _ = background.shape
    image, mask = background.copy(), np.zeros((height, width), np.uint8)
    _paste(sprite.runs, sprite.pixels, right, down, image.reshape(height, -1), mask, binary)
    return image, mask


def blend(rgba: Bytes, opacity: Bytes, background: Bytes) -> Bytes:
    """Premultiplied RGBA over a background of its size, with `opacity` (H, W) in place of its alpha."""
    image = background.copy()
    _blend(np.ascontiguousarray(rgba).view(np.uint32).ravel(), opacity.ravel(), image.ravel())
    return image


@inline
def _over(colour: int, alpha: int, behind: int) -> int:
    return min(signed(colour) + (signed(behind) * (255 - signed(alpha)) + 127) // 255, 255)


@lean_kernel
def _pack(rgba: Ints, runs: Ints, pixels: Bytes) -> tuple[int, int]:
    run = at = 0
    for row in range(rgba.shape[0]):
        previous = 0
        for column in range(rgba.shape[1]):
            pixel = rgba[row, column]
            depth = 0 if pixel >> 24 == 0 else 3 if pixel >> 24 == 255 else 4
            if depth:
                if depth != previous:
                    runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3] = row, column, 0, depth
                    run += 1
                runs[unsigned(run - 1), 2] += 1
                for channel in range(4):  # an opaque pixel's fourth byte is overwritten by the next one
                    pixels[unsigned(at + channel)] = pixel >> 8 * channel & 255
                at += depth
            previous = depth
    return run, at


@lean_kernel
def _unpack(runs: Ints, pixels: Bytes, rgba: Ints) -> None:
    at = 0
    for run in range(len(runs)):
        row, first, length, depth = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        source, target = pixels[at : at + depth * length], rgba[row, first : first + length]
        if depth == 3:
            for n in range(len(target)):
                target[n] = source[3 * n] | source[3 * n + 1] << 8 | source[3 * n + 2] << 16 | 255 << 24
        else:
            for n in range(len(target)):
                target[n] = source[4 * n] | source[4 * n + 1] << 8 | source[4 * n + 2] << 16 | source[4 * n + 3] << 24
        at += depth * length


@lean_kernel
def _paste(runs: Ints, pixels: Bytes, right: int, down: int, image: Bytes, mask: Bytes, binary: bool) -> None:
    at = 0
    for run in range(len(runs)):
        row, first, length, depth = runs[run, 0] + down, runs[run, 1] + right, runs[run, 2], runs[run, 3]
        start, end = max(first, 0), min(first + length, mask.shape[1])
        source = pixels[at + depth * (start - first) : at + depth * length]
        at += depth * length
        if not 0 <= row < mask.shape[0] or end <= start or len(source) < depth * (end - start):
            continue
        colours, coverage = image[row, 3 * start : 3 * end], mask[row, start:end]
        if depth == 3:
            for n in range(len(colours)):
                colours[n] = source[n]
            for n in range(len(coverage)):
                coverage[n] = 255
        else:
            for n in range(len(coverage)):
                alpha = source[4 * n + 3]
                for channel in range(3):
                    colours[3 * n + channel] = _over(source[4 * n + channel], alpha, colours[3 * n + channel])
                coverage[n] = 255 * (alpha >= HALF_COVERED) if binary else alpha


@lean_kernel
def _blend(rgba: Ints, opacity: Bytes, image: Bytes) -> None:
    for n in range(len(rgba)):
        pixel, wanted = signed(rgba[n]), signed(opacity[n])
        if wanted == 0:
            continue
        alpha = pixel >> 24
        if alpha & wanted == 255:
            for channel in range(3):
                image[unsigned(3 * n + channel)] = pixel >> 8 * channel & 255
        elif alpha:
            for channel in range(3):
                colour = ((pixel >> 8 * channel & 255) * wanted + alpha // 2) // alpha
                image[3 * n + channel] = _over(colour, wanted, image[3 * n + channel])

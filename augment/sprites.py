"""Put a person on a background.

A sprite is a cut-out stored as runs of pixels along its rows. Transparent pixels take no room, and opaque ones are
copied without blending.
"""

from typing import NamedTuple

import numpy as np

from kilopose.calib.arrays import Bytes, Ints
from kilopose.render.jit import copy_bytes, inline, lean_kernel, signed, unsigned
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
    if background.strides[1:] != (3, 1):
        background = background.copy()
    image, mask = np.empty((height, width, 3), np.uint8), np.zeros((height, width), np.uint8)
    _paste(sprite.runs, sprite.pixels, right, down, background, image, mask, binary)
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
def _paste(
    runs: Ints, pixels: Bytes, right: int, down: int, background: Bytes, image: Bytes, mask: Bytes, binary: bool
) -> None:
    height, width = mask.shape
    at = run = 0
    for row in range(height):
        behind = signed(background.ctypes.data) + row * background.strides[0]
        target, done = signed(image.ctypes.data) + 3 * width * row, 0
        while run < len(runs) and runs[run, 0] + down <= row:
            first, length, depth = runs[run, 1] + right, runs[run, 2], runs[run, 3]
            start, end = max(first, done), min(first + length, width)
            source, above = at + depth * (start - first), runs[run, 0] + down < row
            at, run = at + depth * length, run + 1
            if above or end <= start or source < 0 or source + max(depth, 3) * (end - start) > len(pixels):
                continue
            copy_bytes(target + 3 * done, behind + 3 * done, 3 * (start - done))
            done, coverage = end, mask[row, start:end]
            if depth == 3:
                copy_bytes(target + 3 * start, signed(pixels.ctypes.data) + source, 3 * (end - start))
                coverage[:] = 255
                continue
            for n in range(end - start):
                alpha, column = pixels[unsigned(source + 4 * n + 3)], unsigned(start + n)
                for channel in range(3):
                    colour = pixels[unsigned(source + 4 * n + channel)]
                    image[row, column, channel] = _over(colour, alpha, background[row, column, channel])
                coverage[n] = 255 * (alpha >= HALF_COVERED) if binary else alpha
        copy_bytes(target + 3 * done, behind + 3 * done, 3 * (width - done))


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

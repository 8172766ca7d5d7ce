"""The colour of what a raster sees: perspective-correct, with trilinear texture filtering."""

from typing import NamedTuple

import numpy as np

from kilopose.calib.arrays import Bools, Bytes, Floats, Ints
from kilopose.render.jit import inline, lean_kernel, signed, unsigned
from kilopose.render.raster import FACE_MASK, Raster, edge_line, sample_offset

DEPTH_STEP = 4.0  # samples of a pixel that lie more pixel widths apart in depth are on different surfaces


class Palette(NamedTuple):
    """A mesh's colours, laid out for `shade`."""

    uvs: Floats  # (U, 2)
    uv_faces: Ints  # (F, 3)
    materials: Ints  # (F,)
    two_sided: Bools  # (F,)
    texels: Ints  # every level of every texture, as uint32 RGBX
    levels: Ints  # (materials, levels, 3): first texel, width, height. The last level is 1 x 1, and repeats
    inside: Floats  # (materials, 3): the flat colour of the mesh's inside


def shade(raster: Raster, faces: Ints, palette: Palette, tints: Floats, focal: float, every: bool, rgba: Bytes) -> None:
    """Write premultiplied colour into the whole image `rgba` (H, W, 4).

    `tints` is (0, 4), or (V, 4): factors of red, green and blue, and a grey level to add. A pixel of one surface is
    shaded once, since its texture is filtered; with `every`, each sample is.
    """
    spread = 0.0 if every else DEPTH_STEP / focal
    _shade(raster.keys, raster.left, raster.top, raster.points, faces, *palette, tints, spread, rgba)


@inline
def _spread(texel: int) -> int:
    """RGBX with each colour in 20 bits of its own, so that one multiplication weighs all three."""
    value = signed(texel)
    return value & 0xFF | (value & 0xFF00) << 12 | (value & 0xFF0000) << 24


@inline
def _bilinear(texels: Ints, levels: Ints, material: int, level: int, u: float, v: float) -> int:
    """4,096 times the colour, packed as by `_spread`, at (u, v) in texels of the finest level."""
    start, width, height = levels[material, level, 0], levels[material, level, 1], levels[material, level, 2]
    x = min(max((int(u * 64) >> level) - 32, 0), 64 * (width - 1))
    y = min(max((int(v * 64) >> level) - 32, 0), 64 * (height - 1))
    right, down = x & 63, y & 63
    upper = start + (y >> 6) * width + (x >> 6)
    lower, beside = upper + (width if down else 0), 1 if right else 0
    above = _spread(texels[unsigned(upper)]) * (64 - right) + _spread(texels[unsigned(upper + beside)]) * right
    below = _spread(texels[unsigned(lower)]) * (64 - right) + _spread(texels[unsigned(lower + beside)]) * right
    return above * (64 - down) + below * down


@inline
def _trilinear(
    texels: Ints, levels: Ints, material: int, u: float, v: float, footprint: float
) -> tuple[float, float, float]:
    """The colour at (u, v), for a pixel whose longer side, squared, is `footprint` texels."""
    u, v = u if 0 <= u <= 1 else u - np.floor(u), v if 0 <= v <= 1 else v - np.floor(v)
    u, v = u * levels[material, 0, 1], v * levels[material, 0, 2]
    # A float32's bits are its base-2 logarithm in fixed point, near enough.
    bits = signed(np.float32(footprint).view(np.int32)) - (127 << 23)
    detail = min(max(bits, 0), ((levels.shape[1] - 1) << 24) - 1)
    level, coarse = detail >> 24, (detail & 0xFFFFFF) / 2**24 / 4096
    fine = 1 / 4096 - coarse
    one = _bilinear(texels, levels, material, level, u, v)
    two = _bilinear(texels, levels, material, level + 1, u, v) if detail else 0
    return (
        (one & 0xFFFFF) * fine + (two & 0xFFFFF) * coarse,
        (one >> 20 & 0xFFFFF) * fine + (two >> 20 & 0xFFFFF) * coarse,
        (one >> 40) * fine + (two >> 40) * coarse,
    )


@inline
def _mix(weights: tuple[float, float, float], values: Floats, corners: tuple[int, int, int], channel: int) -> float:
    a, b, c = corners
    return float(weights[0] * values[a, channel] + weights[1] * values[b, channel] + weights[2] * values[c, channel])


@inline
def _corners(faces: Ints, face: int) -> tuple[int, int, int]:
    return unsigned(faces[face, 0]), unsigned(faces[face, 1]), unsigned(faces[face, 2])


@lean_kernel
def _shade(
    keys: Ints,
    left: int,
    top: int,
    points: Floats,
    faces: Ints,
    uvs: Floats,
    uv_faces: Ints,
    materials: Ints,
    two_sided: Bools,
    texels: Ints,
    levels: Ints,
    inside: Floats,
    tints: Floats,
    spread: float,
    rgba: Bytes,
) -> None:
    rows, samples, columns = keys.shape
    for row in range(rows):
        for column in range(columns):
            nearest, farthest, backs = 0, (1 << 63) - 1, 0
            for sample in range(samples):
                key = keys[row, sample, column]
                nearest, farthest, backs = max(nearest, key), min(farthest, key), backs | key
            if nearest == 0:
                continue
            once = backs & 1 == 0 and nearest - farthest < spread * nearest
            sample, end = (samples // 2, samples // 2 + 1) if once else (0, samples)
            red = green = blue = 0.0
            covered, share = 0, 1 / (end - sample)
            while sample < end:
                key = keys[row, sample, column]
                dx, dy = sample_offset(sample, samples)
                sample += 1
                if key == 0:
                    continue
                covered += 1
                face = unsigned((key & FACE_MASK) >> 1)
                material = unsigned(materials[face])
                if key & 1 and not two_sided[face]:
                    red, green, blue = (
                        red + inside[material, 0],
                        green + inside[material, 1],
                        blue + inside[material, 2],
                    )
                    continue
                i, j, k = corners = _corners(faces, face)
                e0, e1, e2 = edge_line(points, j, k), edge_line(points, k, i), edge_line(points, i, j)
                x, y = left + column + dx, top + row + dy
                w0, w1, w2 = e0[0] * x + e0[1] * y + e0[2], e1[0] * x + e1[1] * y + e1[2], e2[0] * x + e2[1] * y + e2[2]
                scale = 1 / (w0 + w1 + w2)
                weights = w0 * scale, w1 * scale, w2 * scale
                by_x, by_y = (e0[0], e1[0], e2[0]), (e0[1], e1[1], e2[1])
                sum_x, sum_y = e0[0] + e1[0] + e2[0], e0[1] + e1[1] + e2[1]
                at = _corners(uv_faces, face)
                u, v = _mix(weights, uvs, at, 0), _mix(weights, uvs, at, 1)
                width, height = levels[material, 0, 1] * scale, levels[material, 0, 2] * scale
                ux, vx = (_mix(by_x, uvs, at, 0) - u * sum_x) * width, (_mix(by_x, uvs, at, 1) - v * sum_x) * height
                uy, vy = (_mix(by_y, uvs, at, 0) - u * sum_y) * width, (_mix(by_y, uvs, at, 1) - v * sum_y) * height
                r, g, b = _trilinear(texels, levels, material, u, v, max(ux * ux + vx * vx, uy * uy + vy * vy))
                if len(tints):
                    shine = _mix(weights, tints, corners, 3)
                    r = min(r * _mix(weights, tints, corners, 0) + shine, 255.0)
                    g = min(g * _mix(weights, tints, corners, 1) + shine, 255.0)
                    b = min(b * _mix(weights, tints, corners, 2) + shine, 255.0)
                red, green, blue = red + r, green + g, blue + b
            y_at, x_at = unsigned(top + row), unsigned(left + column)
            rgba[y_at, x_at, 0], rgba[y_at, x_at, 1] = int(red * share + 0.5), int(green * share + 0.5)
            rgba[y_at, x_at, 2], rgba[y_at, x_at, 3] = int(blue * share + 0.5), int(255 * covered * share + 0.5)

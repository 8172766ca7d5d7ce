"""The colour of what a raster sees: perspective-correct, with trilinear texture filtering."""

from typing import NamedTuple

import numpy as np

from kilopose.calib.arrays import Bytes, Floats, Ints
from kilopose.render.jit import inline, lean_kernel, unsigned
from kilopose.render.lanes import Lanes, bits, convert, floored, least, load, most, store, take, view, where
from kilopose.render.raster import ANTIALIASED, FACE_MASK, STRIP, Raster, offsets

DEPTH_STEP = 4.0  # samples of a pixel that lie more pixel widths apart in depth are on different surfaces
_GROUP = 8  # samples that are coloured together
_WHOLE = ANTIALIASED  # in place of a sample's number: the centre, standing for the whole pixel
_OFFSETS = np.vstack([offsets(ANTIALIASED), (0, 0)]).astype(np.float32)
UV_ROUNDING = 1e-6  # a texture coordinate this near to the texture's edge has not passed it
_FINE = 32  # steps to a grey level in a pixel's sums, which have 16 bits
_Three = tuple[Lanes, Lanes, Lanes]


class Palette(NamedTuple):
    """A mesh's colours, laid out for `shade`."""

    uvs: Floats  # (U, 2)
    uv_faces: Ints  # (F, 3)
    materials: Ints  # (F,)
    two_sided: Bytes  # (F,) 0 or 1
    texels: Ints  # every level of every texture, as uint32 RGBX
    levels: Ints  # (materials, levels, 3): first texel, width, height. The last level is 1 x 1, and repeats
    inside: Floats  # (materials, 3): the flat colour of the mesh's inside


def shade(raster: Raster, faces: Ints, palette: Palette, tints: Floats, focal: float, every: bool, rgba: Bytes) -> None:
    """Write premultiplied colour into the whole image `rgba` (H, W, 4).

    `tints` is (0, 4), or (V, 4): factors of red, green and blue, and a grey level to add. A pixel of one surface is
    shaded once, since its texture is filtered; with `every`, each sample is.
    """
    spread = 0.0 if every else DEPTH_STEP / focal
    columns = raster.keys.shape[2]
    spots, tags = np.zeros((2, ANTIALIASED * (columns + STRIP) + _GROUP), np.int32)
    scratch = spots, tags, np.zeros(columns + STRIP, np.int64)
    palette = Palette(*map(np.ascontiguousarray, palette))  # type: ignore[arg-type]
    mesh = raster.points, np.ascontiguousarray(faces), np.ascontiguousarray(tints, np.float32)
    _shade(raster.keys, raster.left, raster.top, *mesh, palette, spread, *scratch, rgba)


@inline
def _list_samples(keys: Ints, row: int, spread: float, spots: Ints, tags: Ints) -> int:
    """List the samples of a row of pixels that need a colour, as 8 * column + sample and the face's tag."""
    columns, count = keys.shape[2], 0
    for first in range(0, columns, STRIP):
        at = row * ANTIALIASED * columns + first
        nearest = farthest = backs = load(keys, at, STRIP)
        for sample in range(1, ANTIALIASED):
            key = load(keys, at + sample * columns, STRIP)
            nearest, farthest, backs = most(nearest, key), least(farthest, key), backs | key
        covered = bits(nearest > 0)
        if not covered:
            continue
        near, far = convert(convert(nearest >> 32, np.int32), np.float32), convert(farthest >> 32, np.int32)
        once = bits(near - convert(far, np.float32) < near * spread) & ~bits(backs << 63 < 0)
        for lane in range(min(STRIP, columns - first)):
            column = unsigned(first + lane)
            if once >> lane & 1:
                spots[count], tags[count] = 8 * column + _WHOLE, keys[row, ANTIALIASED // 2, column] & FACE_MASK
                count += 1
            elif covered >> lane & 1:
                for sample in range(ANTIALIASED):
                    spots[count], tags[count] = 8 * column + sample, keys[row, sample, column] & FACE_MASK
                    count += keys[row, sample, column] > 0
    return count


@inline
def _three(table: Floats, corners: _Three, column: int) -> _Three:
    return take(table, corners[0], column), take(table, corners[1], column), take(table, corners[2], column)


@inline
def _dot(a: _Three, b: _Three) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _cross(a: _Three, b: _Three) -> _Three:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def _weights(points: Floats, corners: _Three, backs: Lanes, x: Lanes, y: Lanes) -> tuple[_Three, _Three, _Three]:
    """How much each corner counts at (x, y); and how fast its edge function grows along x and y, on that scale."""
    xs, ys, zs = _three(points, corners, 0), _three(points, corners, 1), _three(points, corners, 2)
    xs = xs[0] - x * zs[0], xs[1] - x * zs[1], xs[2] - x * zs[2]
    ys = ys[0] - y * zs[0], ys[1] - y * zs[1], ys[2] - y * zs[2]
    a, b, c = _cross(xs, ys)
    sign = convert(backs, np.float32) * 2 - 1
    a, b, c = most(a * sign, 1e-30), most(b * sign, 1e-30), most(c * sign, 1e-30)  # rounding may leave a sliver
    scale = 1 / (a + b + c)
    zs = zs[0] * scale, zs[1] * scale, zs[2] * scale
    return (a * scale, b * scale, c * scale), _cross(ys, zs), _cross(zs, xs)


@inline
def _coordinate(values: _Three, weights: _Three, by_x: _Three, by_y: _Three, size: Lanes) -> _Three:
    """A texture coordinate, and its change for a pixel along x and along y, in texels. Textures repeat."""
    at = _dot(values, weights)
    away = values[0] - at, values[1] - at, values[2] - at
    at = where((at >= -UV_ROUNDING) & (at <= 1 + UV_ROUNDING), at, at - floored(at))
    return at * size, _dot(away, by_x) * size, _dot(away, by_y) * size


@inline
def _channel(texels: tuple[Lanes, Lanes, Lanes, Lanes], shift: int, right: Lanes, down: Lanes) -> Lanes:
    a, b = convert(texels[0] >> shift & 255, np.float32), convert(texels[1] >> shift & 255, np.float32)
    c, d = convert(texels[2] >> shift & 255, np.float32), convert(texels[3] >> shift & 255, np.float32)
    above = a + (b - a) * right
    return above + (c + (d - c) * right - above) * down


@inline
def _bilinear(palette: Palette, entry: Lanes, u: Lanes, v: Lanes) -> _Three:
    """The colour at (u, v), in texels of the level that `entry` names."""
    width = convert(take(palette.levels, entry, 1), np.int32)
    height = convert(take(palette.levels, entry, 2), np.int32)
    x, y = (
        least(most(u - 0.5, 0), convert(width - 1, np.float32)),
        least(most(v - 0.5, 0), convert(height - 1, np.float32)),
    )
    column, row = convert(x, np.int32), convert(y, np.int32)
    right, down = x - floored(x), y - floored(y)
    upper = take(palette.levels, entry, 0) + convert(row * width + column, np.int64)
    lower, beside = upper + convert(where(down > 0, width, 0), np.int64), convert(right > 0, np.int64)
    texels = (
        view(take(palette.texels, upper, 0), np.int32),
        view(take(palette.texels, upper + beside, 0), np.int32),
        view(take(palette.texels, lower, 0), np.int32),
        view(take(palette.texels, lower + beside, 0), np.int32),
    )
    return _channel(texels, 0, right, down), _channel(texels, 8, right, down), _channel(texels, 16, right, down)


@inline
def _trilinear(palette: Palette, finest: Lanes, u: Lanes, v: Lanes, footprint: Lanes) -> _Three:
    """The colour at (u, v), for a pixel whose longer side, squared, is `footprint` texels."""
    # A float32's bits are its base-2 logarithm in fixed point, near enough.
    detail = least(most(view(footprint, np.int32), 127 << 23) - (127 << 23), ((palette.levels.shape[1] - 1) << 24) - 1)
    level, coarse = detail >> 24, convert(detail & 0xFFFFFF, np.float32) * 2.0**-24
    shrink = view((127 - level) << 23, np.float32)
    one = _bilinear(palette, finest + level, u * shrink, v * shrink)
    two = _bilinear(palette, finest + level + 1, u * shrink * 0.5, v * shrink * 0.5)
    return one[0] + (two[0] - one[0]) * coarse, one[1] + (two[1] - one[1]) * coarse, one[2] + (two[2] - one[2]) * coarse


@inline
def _colours(points: Floats, faces: Ints, tints: Floats, palette: Palette, tags: Lanes, x: Lanes, y: Lanes) -> _Three:
    face, backs = tags >> 1, tags & 1
    corners = take(faces, face, 0), take(faces, face, 1), take(faces, face, 2)
    weights, by_x, by_y = _weights(points, corners, backs, x, y)
    material = convert(take(palette.materials, face, 0), np.int64)
    finest = convert(material, np.int32) * palette.levels.shape[1]
    at = take(palette.uv_faces, face, 0), take(palette.uv_faces, face, 1), take(palette.uv_faces, face, 2)
    width = convert(convert(take(palette.levels, finest, 1), np.int32), np.float32)
    height = convert(convert(take(palette.levels, finest, 2), np.int32), np.float32)
    u, ux, uy = _coordinate(_three(palette.uvs, at, 0), weights, by_x, by_y, width)
    v, vx, vy = _coordinate(_three(palette.uvs, at, 1), weights, by_x, by_y, height)
    red, green, blue = _trilinear(palette, finest, u, v, most(ux * ux + vx * vx, uy * uy + vy * vy))
    if len(tints):
        shine = _dot(weights, _three(tints, corners, 3))
        red = red * _dot(weights, _three(tints, corners, 0)) + shine
        green = green * _dot(weights, _three(tints, corners, 1)) + shine
        blue = blue * _dot(weights, _three(tints, corners, 2)) + shine
    if bits(backs > 0):
        inside = backs > convert(take(palette.two_sided, face, 0), np.int32)
        red = where(inside, take(palette.inside, material, 0), red)
        green = where(inside, take(palette.inside, material, 1), green)
        blue = where(inside, take(palette.inside, material, 2), blue)
    return red, green, blue


@inline
def _steps(colour: Lanes) -> Lanes:
    return convert(convert(least(most(colour, 0), 255) * _FINE + 0.5, np.int32), np.int64)


@lean_kernel
def _shade(
    keys: Ints,
    left: int,
    top: int,
    points: Floats,
    faces: Ints,
    tints: Floats,
    palette: Palette,
    spread: float,
    spots: Ints,
    tags: Ints,
    sums: Ints,
    rgba: Bytes,
) -> None:
    """`sums` holds a row of pixels, with 16 bits for each of red, green, blue and alpha."""
    for row in range(len(keys)):
        count = _list_samples(keys, row, spread, spots, tags)
        for start in range(0, count, _GROUP):
            spot = load(spots, start, _GROUP)
            x = convert((spot >> 3) + left, np.float32) + take(_OFFSETS, spot & 7, 0)
            y = take(_OFFSETS, spot & 7, 1) + (top + row)
            red, green, blue = _colours(points, faces, tints, palette, load(tags, start, _GROUP), x, y)
            packed = _steps(red) | _steps(green) << 16 | _steps(blue) << 32 | 255 * _FINE << 48
            packed = where(spot & 7 >= _WHOLE, packed * ANTIALIASED, packed)
            for lane in range(min(_GROUP, count - start)):
                sums[unsigned(spots[unsigned(start + lane)] >> 3)] += packed[lane]
        for column in range(spots[0] >> 3, (spots[count - 1] >> 3) + 1 if count else 0):
            whole = ANTIALIASED * _FINE
            pixel = (view(load(sums, column, 1), np.uint16) + whole // 2) // whole
            store(rgba, 4 * ((top + row) * rgba.shape[1] + left + column), convert(pixel, np.uint8))
            sums[unsigned(column)] = 0

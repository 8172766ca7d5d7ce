"""Which triangle each sample of an image sees.

Triangles are rasterised in homogeneous coordinates. That is perspective-correct, needs no cutting at the near plane,
and is watertight: two triangles compute their common edge from the same products, so they agree to the last bit.

A pixel has 1 sample at its centre, or 5: the centre, and four more on a rotated grid. Each has a row and a column to
itself, and they are symmetric about the centre, so "at least half covered" moves no edge in any direction.
"""

from math import ceil, floor, prod
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from kilopose.calib.arrays import Bools, Bytes, Floats, Ints
from kilopose.render.jit import inline, lean_kernel, signed, unsigned
from kilopose.render.lanes import (
    Lanes,
    bits,
    convert,
    floored,
    lanes,
    least,
    load,
    most,
    pick,
    store,
    take,
    view,
    where,
)

ANTIALIASED = 5
# A sample is one integer, so that the largest is the nearest: inverse depth, then face, then 1 for a face's back.
_DEPTH_SHIFT = 26
_DEPTH_RANGE = 2.0**36
FACE_MASK = (1 << _DEPTH_SHIFT) - 1
_SLACK = 1e-3  # pixels by which a float32 bounding box is widened
STRIP = 4  # columns of samples that are worked on together. The memory of `keys` runs on for that many more
_Line = tuple[float, float, float]  # a x + b y + c


class Raster(NamedTuple):
    """The samples of the part of an image that a mesh may cover."""

    keys: Ints  # (rows, samples, columns) int64, 0 where nothing was hit
    left: int
    top: int
    near: float
    points: Floats  # (V, 5) float32: x z, y z, z, x, y, with x and y in pixels

    @property
    def window(self) -> tuple[slice, slice]:
        """Where `keys` lie in the whole image."""
        return slice(self.top, self.top + self.keys.shape[0]), slice(self.left, self.left + self.keys.shape[2])

    @property
    def covered(self) -> Bools:
        return self.keys > 0

    @property
    def backs(self) -> Bools:
        """Where the nearest surface is seen from behind."""
        return (self.keys & 1).astype(bool)

    @property
    def faces(self) -> Ints:
        """The nearest face, where `covered`."""
        return (self.keys & FACE_MASK) >> 1

    @property
    def depth(self) -> Floats:
        """z of the nearest surface as float32; infinite where there is none."""
        with np.errstate(divide="ignore"):
            return np.float32(self.near * _DEPTH_RANGE) / (self.keys >> _DEPTH_SHIFT).astype(np.float32)


def offsets(samples: int) -> Floats:
    """Where a pixel's samples lie from its centre (samples, 2), from the top one down."""
    return np.zeros((1, 2)) if samples == 1 else np.array([(1, -2), (-2, -1), (0, 0), (2, 1), (-1, 2)]) / 5


def near_plane(nearest: float, farthest: float) -> float:
    """In front of a mesh with these depths that is wholly ahead, and else at 1/10,000 of its greatest depth."""
    return max(nearest / 2, farthest * 1e-4)


def rasterise(
    vertices: Floats,
    faces: Ints,
    projection: Floats,
    width: int,
    height: int,
    samples: int = 1,
    skip_backs: Bools | None = None,
) -> Raster:
    """Draw a mesh through `projection` (3, 4), which is `K [R | t]`.

    `skip_backs` (F,) marks faces whose backs others would cover, unless the near plane cuts the mesh open.
    """
    points = np.empty((len(vertices), 5), np.float32)
    columns = projection.T.astype(float, order="C")
    x0, y0, z0, x1, y1, z1 = _project(np.ascontiguousarray(vertices, np.float32), columns, points)
    near = near_plane(z0, z1)
    if z0 < near:
        x0, y0, x1, y1 = 0, 0, width, height
    left, right = (floor(min(max(x, 0), width)) for x in (x0, x1 + 2))
    top, bottom = (floor(min(max(y, 0), height)) for y in (y0, y1 + 2))
    shape = (bottom - top, samples, right - left)
    keys = np.zeros(prod(shape) + STRIP, np.int64)[:-STRIP].reshape(shape)
    if z1 > 0 and keys.size:
        skipped = np.zeros(0, bool) if skip_backs is None or z0 < near else skip_backs
        places = (np.arange(top, bottom)[:, None, None] * (0, 1) + (left, 0) + offsets(samples)).reshape(-1, 2)
        _draw(points, np.ascontiguousarray(faces), skipped.view(np.uint8), near, places, keys)
    return Raster(keys, left, top, near, points)


@lean_kernel
def _project(vertices: Floats, columns: Floats, points: Floats) -> tuple[float, float, float, float, float, float]:
    """Fill `points` by the `columns` (4, 3) of a projection. Returns the least x, y and z, and the greatest."""
    by_a, by_b, by_c, base = load(columns, 0, 3), load(columns, 3, 3), load(columns, 6, 3), load(columns, 9, 3)
    low, high = lanes((np.inf, np.inf, np.inf)), lanes((-np.inf, -np.inf, -np.inf))
    for index in range(len(vertices)):
        seen = by_a * vertices[index, 0] + by_b * vertices[index, 1] + by_c * vertices[index, 2] + base
        pixel = pick(seen, (0, 1)) / seen[2]
        store(points, 5 * index, convert(seen, np.float32))
        store(points, 5 * index + 3, convert(pixel, np.float32))
        place = lanes((pixel[0], pixel[1], seen[2]))
        low, high = least(place, low), most(place, high)
    return low[0], low[1], low[2], high[0], high[1], high[2]


@inline
def _edge(points: Floats, one: int, other: int) -> _Line:
    """The function that is 0 on the line through two vertices."""
    x0, y0, z0 = np.float64(points[one, 0]), np.float64(points[one, 1]), np.float64(points[one, 2])
    x1, y1, z1 = np.float64(points[other, 0]), np.float64(points[other, 1]), np.float64(points[other, 2])
    return y0 * z1 - z0 * y1, z0 * x1 - x0 * z1, x0 * y1 - y0 * x1


@inline
def _span(a: Lanes, b: Lanes, c: Lanes, slack: float) -> tuple[Lanes, Lanes]:
    return least(least(a, b), c) - slack, most(most(a, b), c) + slack


@inline
def _sift(
    points: Floats, faces: Ints, chosen: Lanes, skip_backs: Bytes, near: float, places: Floats, keys: Ints
) -> tuple[int, Lanes, Lanes, Lanes, Lanes]:
    """The bits of those `chosen` faces that may cover a sample, and their first and last rows and columns."""
    samples, rows, columns = keys.shape[1], len(places), keys.shape[2]
    i, j, k = take(faces, chosen, 0), take(faces, chosen, 1), take(faces, chosen, 2)
    xi, xj, xk = take(points, i, 3), take(points, j, 3), take(points, k, 3)
    yi, yj, yk = take(points, i, 4), take(points, j, 4), take(points, k, 4)
    x0, x1 = _span(xi, xj, xk, _SLACK)
    y0, y1 = _span(yi, yj, yk, _SLACK)
    z0, z1 = _span(take(points, i, 2), take(points, j, 2), take(points, k, 2), 0.0)
    # The samples are the points where both x - slant y and y + slant x are whole. Most small faces span none.
    slant = samples // 2
    p0, p1 = _span(xi - yi * slant, xj - yj * slant, xk - yk * slant, 4 * _SLACK)
    q0, q1 = _span(yi + xi * slant, yj + xj * slant, yk + xk * slant, 4 * _SLACK)
    missed = bits(floored(p1) < p0) | bits(floored(q1) < q0)
    if len(skip_backs):
        area, girth = (xj - xi) * (yk - yi) - (yj - yi) * (xk - xi), x1 - x0 + y1 - y0
        missed |= bits(area > girth * (girth * 1e-6 + 4 * _SLACK)) & bits(take(skip_backs, chosen, 0) > 0)
    left, top, reach = places[slant, 0], places[0, 1], slant / samples
    ahead = z0 >= near  # or the face's corners say nothing of where it shows
    first = where(ahead, most(0 - floored((top - y0) * samples), 0), 0)
    last = where(ahead, least(floored((y1 - top) * samples), rows - 1), rows - 1)
    start = where(ahead, most(0 - floored(left + reach - x0), 0), 0)
    end = where(ahead, least(floored(x1 - (left - reach)), columns - 1), columns - 1)
    return bits((first <= last) & (start <= end) & (z1 >= near)) & ~(missed & bits(ahead)), first, last, start, end


@inline
def _narrowed(edge: _Line, x: float, low: float, high: float) -> tuple[float, float]:
    """The part of a range of y in which `edge` is positive somewhere in the strip that starts at x."""
    a, b, c = edge
    limit = -(max(a * (x - 0.5), a * (x + STRIP - 0.5)) + c) / b
    return max(low, limit) if b > 0 else low, min(high, limit) if b < 0 else high


@inline
def _scaled(edge: _Line, factor: float) -> _Line:
    return edge[0] * factor, edge[1] * factor, edge[2] * factor


@inline
def _fill(
    edges: tuple[_Line, _Line, _Line], scale: float, tag: int, places: Floats, keys: Ints, column: int, rows: range
) -> None:
    """Draw one face in one strip. Its edge functions are positive within it, and add up to nearness / `scale`."""
    (a0, b0, c0), (a1, b1, c1), (a2, b2, c2) = edges
    columns = keys.shape[2]
    across = lanes((0.0, 1.0, 2.0, 3.0)) + column
    across = where(across < columns, across, np.nan)
    for row in rows:
        x, y = across + places[unsigned(row), 0], places[unsigned(row), 1]
        w0, w1, w2 = x * a0 + (b0 * y + c0), x * a1 + (b1 * y + c1), x * a2 + (b2 * y + c2)
        nearness = (w0 + w1 + w2) * scale
        key = (
            view(nearness + (2.0**52 + 1), np.int64) << _DEPTH_SHIFT | tag
        )  # the sum's low bits are the nearest integer
        inside = least(least(w0, w1), least(w2, _DEPTH_RANGE - nearness)) >= 0
        # A plain choice between the two would become a masked store, which some processors are very slow at.
        old = load(keys, row * columns + column, STRIP)
        store(keys, row * columns + column, old + most(where(inside, key, 0) - old, 0))


@lean_kernel
def _draw(points: Floats, faces: Ints, skip_backs: Bytes, near: float, places: Floats, keys: Ints) -> None:
    """`places` (rows * samples, 2) are those of each row's first sample."""
    samples = keys.shape[1]
    for group in range(0, len(faces), 8):
        chosen = least(lanes((0, 1, 2, 3, 4, 5, 6, 7)) + group, len(faces) - 1)
        wanted, firsts, lasts, starts, ends = _sift(points, faces, chosen, skip_backs, near, places, keys)
        while wanted:
            lane = trailing_zeros(wanted)
            wanted &= wanted - 1
            face = unsigned(chosen[lane])
            i, j, k = unsigned(faces[face, 0]), unsigned(faces[face, 1]), unsigned(faces[face, 2])
            e0, e1, e2 = _edge(points, j, k), _edge(points, k, i), _edge(points, i, j)
            volume = e0[0] * points[i, 0] + e0[1] * points[i, 1] + e0[2] * points[i, 2]
            if volume == 0 or (volume > 0 and len(skip_backs) and skip_backs[face]):
                continue
            sign = 1.0 if volume > 0 else -1.0
            edges = _scaled(e0, sign), _scaled(e1, sign), _scaled(e2, sign)
            scale, tag = near * _DEPTH_RANGE / abs(volume), 2 * signed(face) + (volume > 0)
            start, end = int(starts[lane]), int(ends[lane])
            for column in range(start, end + 1, STRIP):
                first, last = int(firsts[lane]), int(lasts[lane])
                if end - start >= 2 * STRIP:
                    x, low, high = places[samples // 2, 0] + column, -np.inf, np.inf
                    for edge in edges:
                        low, high = _narrowed(edge, x, low, high)
                    first = ceil(min(max((low - places[0, 1]) * samples - _SLACK, first), last + 1))
                    last = floor(max(min((high - places[0, 1]) * samples + _SLACK, last), first - 1))
                _fill(edges, scale, tag, places, keys, column, range(first, last + 1))

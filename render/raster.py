"""Which triangle each sample of an image sees.

Triangles are rasterised in homogeneous coordinates. That is perspective-correct, needs no cutting at the near plane,
and is watertight: two triangles compute their common edge from the same products, so they agree to the last bit.

A pixel has 1 sample at its centre, or 5: the centre, and four more on a rotated grid. Each has a row and a column to
itself, and they are symmetric about the centre, so "at least half covered" moves no edge in any direction.
"""

from math import ceil, floor
from typing import NamedTuple

import numpy as np

from kilopose.calib.arrays import Bools, Floats, Ints
from kilopose.render.jit import inline, kernel, unsigned

ANTIALIASED = 5
# A sample is one integer, so that the largest is the nearest: inverse depth, then face, then 1 for a face's back.
_DEPTH_SHIFT = 26
_DEPTH_RANGE = 2.0**36
FACE_MASK = (1 << _DEPTH_SHIFT) - 1
_SLACK = 1e-3  # pixels by which a float32 bounding box is widened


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
    x0, y0, z0, x1, y1, z1 = _project(np.ascontiguousarray(vertices, np.float32), projection.astype(float), points)
    near = near_plane(z0, z1)
    if z0 < near:
        x0, y0, x1, y1 = 0, 0, width, height
    left, right = (floor(min(max(x, 0), width)) for x in (x0, x1 + 2))
    top, bottom = (floor(min(max(y, 0), height)) for y in (y0, y1 + 2))
    keys = np.zeros((bottom - top, samples, right - left), np.int64)
    if z1 > 0 and keys.size:
        skipped = np.zeros(0, bool) if skip_backs is None or z0 < near else skip_backs
        _draw(points, faces, skipped, near, left, top, keys.reshape(-1, right - left), samples)
    return Raster(keys, left, top, near, points)


@kernel
def _project(vertices: Floats, matrix: Floats, points: Floats) -> tuple[float, float, float, float, float, float]:
    x0 = y0 = z0 = np.inf
    x1 = y1 = z1 = -np.inf
    for index in range(len(vertices)):
        a, b, c = vertices[index, 0], vertices[index, 1], vertices[index, 2]
        xz = matrix[0, 0] * a + matrix[0, 1] * b + matrix[0, 2] * c + matrix[0, 3]
        yz = matrix[1, 0] * a + matrix[1, 1] * b + matrix[1, 2] * c + matrix[1, 3]
        z = matrix[2, 0] * a + matrix[2, 1] * b + matrix[2, 2] * c + matrix[2, 3]
        x, y = xz / z, yz / z
        points[index, 0], points[index, 1], points[index, 2], points[index, 3], points[index, 4] = xz, yz, z, x, y
        x0, y0, z0, x1, y1, z1 = min(x0, x), min(y0, y), min(z0, z), max(x1, x), max(y1, y), max(z1, z)
    return x0, y0, z0, x1, y1, z1


@inline
def edge_line(points: Floats, one: int, other: int) -> tuple[float, float, float]:
    """(a, b, c) such that a x + b y + c is 0 on the line through two vertices."""
    x0, y0, z0 = np.float64(points[one, 0]), np.float64(points[one, 1]), np.float64(points[one, 2])
    x1, y1, z1 = np.float64(points[other, 0]), np.float64(points[other, 1]), np.float64(points[other, 2])
    return y0 * z1 - z0 * y1, z0 * x1 - x0 * z1, x0 * y1 - y0 * x1


@inline
def sample_offset(row: int, samples: int) -> tuple[float, float]:
    """Where a pixel's sample in its row `row` lies from its centre."""
    return (0.0, 0.0) if samples == 1 else ((-0.2, 0.4, 0.0, -0.4, 0.2)[-1 - row], 0.2 * row - 0.4)


@inline
def _bounds(edge: tuple[float, float, float], sign: float) -> tuple[float, float, float, float]:
    """The side of an edge where `sign` times it is positive, as x >= p y + q and x <= r y + s. One is no limit."""
    a, b, c = edge
    if a == 0:  # level: so steep a limit on x that it passes or rejects whole rows
        return -sign * b * 1e100, -sign * c * 1e100 - 1e30, 0.0, np.inf
    slope, offset = -b / a, -c / a
    return (slope, offset, 0.0, np.inf) if a * sign > 0 else (0.0, -np.inf, slope, offset)


@kernel
def _draw(
    points: Floats, faces: Ints, skip_backs: Bools, near: float, left: int, top: int, keys: Ints, samples: int
) -> None:
    rows, columns = keys.shape
    ys, shifts = np.empty(rows), np.empty(rows)
    for row in range(rows):
        dx, dy = sample_offset(row % samples, samples)
        ys[row], shifts[row] = top + row // samples + dy, left + dx
    for face in range(len(faces)):
        i, j, k = unsigned(faces[face, 0]), unsigned(faces[face, 1]), unsigned(faces[face, 2])
        first, last = 0, rows - 1
        if min(points[i, 2], points[j, 2], points[k, 2]) >= near:
            y0 = (min(points[i, 4], points[j, 4], points[k, 4]) - _SLACK - ys[0]) * samples
            y1 = (max(points[i, 4], points[j, 4], points[k, 4]) + _SLACK - ys[0]) * samples
            x0 = (min(points[i, 3], points[j, 3], points[k, 3]) - _SLACK - left) * samples
            x1 = (max(points[i, 3], points[j, 3], points[k, 3]) + _SLACK - left) * samples
            first, last = ceil(max(y0, 0.0)), floor(min(y1, rows - 1.0))
            if (first > last) | (np.ceil(x0) > x1) | (x1 < -samples) | (x0 > columns * samples):
                continue
        elif max(points[i, 2], points[j, 2], points[k, 2]) < near:
            continue
        e0, e1, e2 = edge_line(points, j, k), edge_line(points, k, i), edge_line(points, i, j)
        volume = e0[0] * points[i, 0] + e0[1] * points[i, 1] + e0[2] * points[i, 2]
        if volume == 0 or (volume > 0 and len(skip_backs) and skip_backs[face]):
            continue
        # The edge functions add up to volume / z.
        scale = near * _DEPTH_RANGE / volume
        by_x, by_y, base = (
            (e0[0] + e1[0] + e2[0]) * scale,
            (e0[1] + e1[1] + e2[1]) * scale,
            (e0[2] + e1[2] + e2[2]) * scale,
        )
        b0, b1, b2 = _bounds(e0, volume), _bounds(e1, volume), _bounds(e2, volume)
        tag = 2 * face + (volume > 0)
        for row in range(first, last + 1):
            y, shift = ys[unsigned(row)], shifts[unsigned(row)]
            low = max(b0[0] * y + b0[1], b1[0] * y + b1[1], b2[0] * y + b2[1]) - shift
            high = min(b0[2] * y + b0[3], b1[2] * y + b1[3], b2[2] * y + b2[3]) - shift
            column, end = ceil(min(max(low, 0.0), 1e9)), floor(max(min(high, columns - 1.0), -1.0))
            start = by_y * y + base + by_x * shift
            while column <= end:
                nearness = start + by_x * column
                if 1 <= nearness <= _DEPTH_RANGE:
                    at = unsigned(row), unsigned(column)
                    keys[at] = max(keys[at], int(nearness) << _DEPTH_SHIFT | tag)
                column += 1

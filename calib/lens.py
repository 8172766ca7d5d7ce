"""The lens model that every calibration format is converted to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.polynomial import Polynomial

from kilopose.calib.arrays import Bools, Floats

_NEWTON_STEPS = 50


@lru_cache(maxsize=4096)
def _fold_radius(radial: tuple[float, ...], divisor: tuple[float, ...]) -> float:
    if not any((*radial, *divisor)):
        return np.inf
    above, below = Polynomial((1.0, *radial)), Polynomial((1.0, *divisor))
    slope = above * below + Polynomial((0, 2)) * (above.deriv() * below - above * below.deriv())
    roots = np.concatenate([np.roots(each.trim(1e-30).coef[::-1]) for each in (slope, below)])
    turns = [root.real for root in roots if abs(root.imag) < 1e-9 and root.real > 0]
    return float(np.sqrt(min(turns, default=np.inf)))


@dataclass(frozen=True)
class Lens:
    """Brown's model with Agisoft's and OpenCV's extra terms. Pixel centres lie on integers; p1, p2 are as OpenCV's."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    skew: float = 0.0
    radial: tuple[float, ...] = ()  # the factors of r^2, r^4, ...
    p1: float = 0.0
    p2: float = 0.0
    tangential_gain: tuple[float, ...] = ()  # Agisoft's p3 and p4
    radial_divisor: tuple[float, ...] = ()  # OpenCV's k4, k5 and k6: the factors of r^2, r^4, ... in the denominator

    def with_opencv_terms(self, terms: Sequence[float]) -> "Lens":
        """The lens with the distortion k1, k2, p1, p2, k3, k4, k5, k6, of which the last ones may be left out."""
        k1, k2, p1, p2, k3, *divisor = (*terms, *[0.0] * (5 - len(terms)))
        return replace(self, radial=(k1, k2, k3), p1=p1, p2=p2, radial_divisor=tuple(divisor) if any(divisor) else ())

    @property
    def matrix(self) -> Floats:
        return np.array([[self.fx, self.skew, self.cx], [0.0, self.fy, self.cy], [0.0, 0.0, 1.0]])

    @property
    def distorted(self) -> bool:
        return any((*self.radial, *self.radial_divisor, self.p1, self.p2))

    def pinhole(self) -> "Lens":
        """The lens without its distortion and skew."""
        return Lens(self.width, self.height, self.fx, self.fy, self.cx, self.cy)

    @property
    def max_radius(self) -> float:
        """Where the distorted radius stops growing, on the plane z = 1. Points past it are out of view."""
        return _fold_radius(tuple(self.radial), tuple(self.radial_divisor))

    def distort(self, ideal: Floats) -> Floats:
        """Where the lens puts points (..., 2) of the plane z = 1."""
        if not self.distorted:
            return ideal
        x, y = ideal[..., 0], ideal[..., 1]
        q = x * x + y * y
        radial = np.polyval((*self.radial[::-1], 1.0), q)
        if self.radial_divisor:
            radial = radial / np.polyval((*self.radial_divisor[::-1], 1.0), q)
        gain = np.polyval((*self.tangential_gain[::-1], 1.0), q)
        along_x = self.p2 * (q + 2 * x * x) + 2 * self.p1 * x * y
        along_y = self.p1 * (q + 2 * y * y) + 2 * self.p2 * x * y
        return np.stack([x * radial + gain * along_x, y * radial + gain * along_y], axis=-1)

    def project(self, points_camera: Floats) -> Floats:
        """Pixels (..., 2) of points (..., 3). NaN behind the camera and past `max_radius`."""
        depth = points_camera[..., 2:]
        ideal = points_camera[..., :2] / np.where(depth > 0, depth, np.nan)
        ideal[np.hypot(ideal[..., 0], ideal[..., 1]) > self.max_radius] = np.nan
        return self.distort(ideal) @ self.matrix[:2, :2].T + self.matrix[:2, 2]

    def unproject(self, pixels: Floats) -> Floats:
        """Rays (..., 3), with z = 1, through pixels (..., 2). NaN where no ray in view gives the pixel."""
        target = (np.asarray(pixels, float) - self.matrix[:2, 2]) @ np.linalg.inv(self.matrix[:2, :2]).T
        with np.errstate(all="ignore"):
            ideal = self._within(target, 0.5 * self.max_radius)
            for _ in range(_NEWTON_STEPS):
                reached = self.distort(ideal)
                miss = target - reached
                if not (np.abs(miss) > 1e-12).any():
                    break
                by_x, by_y = ((self.distort(ideal + step) - reached) / 1e-7 for step in 1e-7 * np.eye(2))
                move = np.stack([_cross(miss, by_y), _cross(by_x, miss)], axis=-1) / _cross(by_x, by_y)[..., None]
                # Going at most halfway to the fold keeps each step on the branch that is in view.
                radius = np.linalg.norm(ideal, axis=-1, keepdims=True)
                ideal = self._within(ideal + move, (radius + self.max_radius) / 2)
        rays = np.concatenate([ideal, np.ones_like(ideal[..., :1])], axis=-1)
        return np.where(np.abs(miss).max(axis=-1, keepdims=True) < 1e-9, rays, np.nan)

    def contains(self, pixels: Floats) -> Bools:
        """Which pixels (..., 2) lie on the image."""
        return np.asarray(((pixels >= -0.5) & (pixels <= (self.width - 0.5, self.height - 0.5))).all(axis=-1))

    def resized(self, width: int, height: int) -> "Lens":
        """The lens of a resized copy of the image."""
        sx, sy = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * sx - 0.5, (self.cy + 0.5) * sy - 0.5
        return replace(
            self, width=width, height=height, fx=self.fx * sx, fy=self.fy * sy, cx=cx, cy=cy, skew=self.skew * sx
        )

    @staticmethod
    def _within(points: Floats, radius: float | Floats) -> Floats:
        return np.asarray(points * np.fmin(1.0, radius / np.linalg.norm(points, axis=-1, keepdims=True)))


def _cross(first: Floats, second: Floats) -> Floats:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]

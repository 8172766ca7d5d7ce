"""The distribution that free poses follow, and flips and turns that keep to it."""

from math import cos, exp, radians, remainder
from statistics import NormalDist

import numpy as np

from kilopose.augment.recipe import Recipe
from kilopose.calib.angles import Angles
from kilopose.calib.arrays import Floats
from kilopose.calib.transforms import rotation_z

_MIRROR_SIGNS = np.array([[1, -1, -1], [-1, 1, 1], [-1, 1, 1]], float)
_TURN_STEPS = 2


class PoseLaw:
    """Each angle is even over its range, or normal about the range's middle and cut off at its ends."""

    def __init__(self, recipe: Recipe) -> None:
        self._axes = ((*recipe.yaw, recipe.yaw_sd), (*recipe.pitch, recipe.pitch_sd), (*recipe.roll, recipe.roll_sd))
        self._recipe = recipe

    def draw(self, rng: np.random.Generator) -> Floats:
        """A view's rotation. Those that samples will flip are drawn mirrored, in case the ranges are lopsided."""
        angles = []
        for (low, high, deviation), share in zip(self._axes, rng.uniform(1e-9, 1, 3).tolist(), strict=True):
            if deviation:
                normal = NormalDist((low + high) / 2, deviation)
                angles.append(normal.inv_cdf(normal.cdf(low) + share * (normal.cdf(high) - normal.cdf(low))))
            else:
                angles.append(low + share * (high - low))
        rotation = Angles(*angles).as_rotation()
        return rotation * _MIRROR_SIGNS if rng.random() < self._recipe.flip else rotation

    def density(self, rotation: Floats) -> float:
        """How likely a rotation is, up to a constant factor. 0 outside the ranges."""
        yaw, pitch, roll = Angles.from_rotation(rotation)
        twin = (remainder(180 - yaw, 360), remainder(pitch + 180, 360), remainder(roll + 180, 360))
        total = 0.0
        for triple in ((yaw, pitch, roll), twin):
            value = 1.0
            for (low, high, deviation), angle in zip(self._axes, triple, strict=True):
                if not low - 1e-6 <= angle <= high + 1e-6:
                    break
                value *= exp(-0.5 * ((angle - (low + high) / 2) / deviation) ** 2) if deviation else 1
            else:
                total += value
        return total / max(abs(cos(radians(yaw))), 1e-9)  # near profile, many triples crowd into few rotations

    def vary(self, rotation: Floats | None, rng: np.random.Generator) -> tuple[bool, float]:
        """Whether to flip a view, and the degrees to turn it by after that.

        A turn in the image changes all three angles. Taking it as a Metropolis walk leaves their distribution as asked.
        """
        recipe = self._recipe
        mirror = bool(rng.random() < recipe.flip)
        if rotation is None or recipe.poses == "rig":
            return mirror, float(rng.normal(0, recipe.turn_deg))
        start, turned = rotation * _MIRROR_SIGNS if mirror else rotation, 0.0
        current = self.density(start)
        if current == 0 and recipe.flip and (other := self.density(start * _MIRROR_SIGNS)):
            mirror, start, current = not mirror, start * _MIRROR_SIGNS, other
        steps = rng.normal(0, recipe.turn_deg, _TURN_STEPS).tolist()
        for step, chance in zip(steps, rng.random(_TURN_STEPS).tolist(), strict=True):
            if (proposed := self.density(rotation_z(radians(turned + step)).dot(start))) > chance * current:
                turned, current = turned + step, proposed
        return mirror, turned

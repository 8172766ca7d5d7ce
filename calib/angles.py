"""Yaw, pitch and roll as 300W-LP and AFLW2000 define them."""

from math import atan2, cos, degrees, hypot, radians, remainder, sin
from typing import NamedTuple, Self

import numpy as np

from kilopose.calib.arrays import Floats
from kilopose.calib.transforms import rotation_z


class Angles(NamedTuple):
    """Degrees, with `rotation = Rx(-pitch) Ry(yaw) Rz(roll)` from the head frame to the camera frame."""

    yaw: float
    pitch: float
    roll: float

    @classmethod
    def from_rotation(cls, rotation: Floats) -> Self:
        """Of the two triples that give `rotation`, the one with the smaller |pitch| + |roll|."""
        (r00, r01, r02), (r10, r11, r12), (_, _, r22) = rotation.tolist()
        cos_yaw = hypot(r00, r01)
        yaw = degrees(atan2(r02, cos_yaw))
        if cos_yaw < 1e-9:  # exact profile, where pitch and roll turn about one axis
            return cls(yaw, 0.0, degrees(atan2(r10, r11)))
        pitch, roll = degrees(atan2(r12, r22)), degrees(atan2(-r01, r00))
        if abs(pitch) + abs(roll) > 180:
            return cls(remainder(180 - yaw, 360), remainder(pitch + 180, 360), remainder(roll + 180, 360))
        return cls(yaw, pitch, roll)

    def as_rotation(self) -> Floats:
        yaw, pitch, roll = map(radians, self)
        about_x = np.array([[1, 0, 0], [0, cos(pitch), sin(pitch)], [0, -sin(pitch), cos(pitch)]])
        about_y = np.array([[cos(yaw), 0, sin(yaw)], [0, 1, 0], [-sin(yaw), 0, cos(yaw)]])
        return np.asarray(about_x @ about_y @ rotation_z(roll))

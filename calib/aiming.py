"""Turn a studio's cameras into upright ones that look straight at the head."""

from collections.abc import Sequence

import numpy as np

from kilopose.calib.arrays import Floats
from kilopose.calib.camera import Camera
from kilopose.calib.transforms import Rigid, rotation_looking, rotation_to_ray, rotation_z, unit

_MAX_LEAN = np.radians(85)
# How strongly the head's own up decides what the cameras leave open, against the mean squared slope of their rows.
_HEAD_WEIGHT = 1e-3
# A level row of cameras is also a column of cameras on their sides. Rows are the likelier, so steep views cost this.
_STEEP_WEIGHT = 6e-3


def studio_vertical(cameras: Sequence[Camera], head_up: Floats) -> Floats:
    """The direction, near `head_up`, to which one image axis of every camera is level."""
    rotations = np.array([camera.camera_from_world.rotation for camera in cameras[:: 1 + len(cameras) // 500]])
    lean, turn = np.meshgrid(np.linspace(0, _MAX_LEAN, 35), np.linspace(0, 2 * np.pi, 90, endpoint=False))
    starts = np.stack([np.sin(lean) * np.cos(turn), np.sin(lean) * np.sin(turn), np.cos(lean)], axis=-1)
    starts = starts.reshape(-1, 3) @ rotation_looking(head_up, head_up)
    slopes = (rotations[:, :2] @ starts.T) ** 2  # (camera, image axis, start)
    leaning = -5 * _HEAD_WEIGHT * starts @ head_up
    steepness = ((rotations[:, 2] @ starts.T) ** 2).mean(axis=0)
    best = np.argmin(slopes.min(axis=1).mean(axis=0) + leaning + _STEEP_WEIGHT * steepness)
    level = rotations[np.arange(len(rotations)), slopes[:, :, best].argmin(axis=1)]
    best = np.argmin(((level @ starts.T) ** 2).mean(axis=0) + leaning)
    return unit(np.linalg.solve(level.T @ level / len(level) + _HEAD_WEIGHT * np.eye(3), starts[best]))


def aimed(camera_from_world: Rigid, target: Floats, vertical: Floats) -> Rigid:
    """The camera turned in place so that `target` lies on its axis, then by the quarter turn that is most upright."""
    pose = camera_from_world.turned(rotation_to_ray(camera_from_world @ target).T)
    return pose.turned(rotation_z(-np.pi / 2 * round(roll_from_level(pose.rotation, vertical) / (np.pi / 2))))


def roll_from_level(rotation: Floats, vertical: Floats) -> float:
    """The radians by which `vertical` leans clockwise in a camera's picture."""
    x, y, _ = rotation @ vertical
    return float(np.arctan2(x, -y))


def looking_at_origin(centre: Floats, vertical: Floats, roll: float = 0.0) -> Rigid:
    """A camera at `centre` with the origin on its axis, and `roll` as `roll_from_level` measures it."""
    rotation = rotation_z(roll) @ rotation_looking(-centre, vertical)
    return Rigid(rotation, np.array([0.0, 0.0, float(np.linalg.norm(centre))]))

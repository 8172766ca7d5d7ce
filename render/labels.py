"""What is known about a picture, and how that follows the pixels. The rules are in docs/conventions.md."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from kilopose.calib.angles import Angles
from kilopose.calib.arrays import Floats, Ints
from kilopose.calib.errors import InputError
from kilopose.calib.face import MIRRORED_ORDER

OUTSIDE, HIDDEN, VISIBLE = 0, 1, 2
_MIRROR = np.diag([-1.0, 1.0, 1.0])
# How seven keypoints, the intrinsics and the head box, laid end to end, follow a shift to the right and one down.
_FOLLOWS_SHIFT = np.hstack([np.tile(np.eye(2), 7), np.eye(9)[[2, 5]], np.tile(np.eye(2), 2)])


@dataclass(frozen=True, eq=False)
class Labels:
    """The geometric labels of one picture. Each may be missing."""

    keypoints: Floats | None = None  # (N, 2) pixels
    visibility: Ints | None = None  # (N,) OUTSIDE, HIDDEN or VISIBLE
    rotation: Floats | None = None  # (3, 3) head frame to camera frame
    translation: Floats | None = None  # (3,) metres
    intrinsics: Floats | None = None  # (3, 3)
    keypoints_3d: Floats | None = None  # (N, 3) metres, in the camera frame
    head_box: Floats | None = None  # (4,) x0, y0, x1, y1
    flipped: bool = False
    mirrored_order: tuple[int, ...] = MIRRORED_ORDER  # the keypoint that takes each one's place in a mirror

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        """The labels among a sample's fields, which may be arrays or lists."""
        names = ("keypoints", "visibility", "rotation", "translation", "intrinsics", "keypoints_3d", "head_box")
        arrays: dict[str, Any] = {
            name: np.asarray(fields[name], int if name == "visibility" else float) for name in names if name in fields
        }
        order = tuple(fields.get("mirrored_order", MIRRORED_ORDER))
        return cls(**arrays, flipped=bool(fields.get("flipped", False)), mirrored_order=order)

    def transformed(self, new_from_old: Floats) -> "Labels":
        """The labels after the pixels moved by a similarity (2, 3) or (3, 3): shift, scale, turn and flip."""
        (a, b, right), (c, d, down) = new_from_old[:2].tolist()
        mirror, scale = a * d < b * c, abs(a * d - b * c) ** 0.5
        sign = -1 if mirror else 1
        affine = len(new_from_old) == 2 or np.allclose(new_from_old[2], (0, 0, 1), atol=1e-7)
        if not (affine and abs(a - sign * d) + abs(b + sign * c) < 1e-4 * scale):
            raise InputError("After a shear, a warp or an unequal scale no pose is true. Shift, scale, turn or flip.")
        turn = np.array([[a / scale, b / scale, 0.0], [c / scale, d / scale, 0.0], [0.0, 0.0, 1.0]])
        back, order = turn.T, np.array(self.mirrored_order, int)
        new = vars(self) | {"flipped": self.flipped != mirror}
        if mirror:
            if self.keypoints is not None and len(self.keypoints) != len(order):
                raise InputError(f"A flip of {len(self.keypoints)} keypoints needs their `mirrored_order`.")
            for name in ("keypoints", "visibility", "keypoints_3d"):
                new[name] = None if new[name] is None else new[name].take(order, 0)
        if self.keypoints is not None:
            new["keypoints"] = np.dot(new["keypoints"], new_from_old[:2, :2].T) + new_from_old[:2, 2]
        if self.rotation is not None:
            new["rotation"] = turn.dot(np.dot(self.rotation, _MIRROR) if mirror else self.rotation)
        if self.translation is not None:
            new["translation"] = turn.dot(self.translation)
        if self.keypoints_3d is not None:
            new["keypoints_3d"] = np.dot(new["keypoints_3d"], back)
        if self.intrinsics is not None:
            new["intrinsics"] = moved = np.dot(self.intrinsics, back)
            moved[:2] = new_from_old[:2].dot(moved)
        if self.head_box is not None:  # the square around a sphere stays upright when the picture turns
            x0, y0, x1, y1 = self.head_box.tolist()
            x, y, half = (x0 + x1) / 2, (y0 + y1) / 2, scale * (x1 - x0) / 2
            x, y = a * x + b * y + right, c * x + d * y + down
            new["head_box"] = np.array([x - half, y - half, x + half, y + half])
        return Labels(**new)

    def framed(self, width: int, height: int) -> "Labels":
        """The labels with the keypoints that lie off an image of this size flagged as outside."""
        if self.keypoints is None or self.visibility is None:
            return self
        inside = [-0.5 <= x <= width - 0.5 and -0.5 <= y <= height - 0.5 for x, y in self.keypoints.tolist()]
        return self if all(inside) else replace(self, visibility=self.visibility * inside)

    def as_fields(self) -> dict[str, Any]:
        """The labels that are present, under the names that they have in a sample."""
        fields: dict[str, Any] = {}
        if self.rotation is not None:
            fields["yaw"], fields["pitch"], fields["roll"] = Angles.from_rotation(self.rotation)
        for name, value in vars(self).items():
            if value is not None:
                fields[name] = value
        del fields["mirrored_order"]
        return fields


class ShiftedFields:
    """`labels.transformed(shift).framed(size, size).as_fields()` for many shifts, which are most samples' only change.

    The labels must be complete. Arrays that a shift leaves alone are shared between the results.
    """

    def __init__(self, labels: Labels, size: int) -> None:
        self._labels, self._size, self._fields = labels, size, labels.as_fields()
        keypoints, intrinsics, head_box = (self._fields[name] for name in ("keypoints", "intrinsics", "head_box"))
        self._moving = np.vstack([_FOLLOWS_SHIFT, np.concatenate([keypoints.ravel(), intrinsics.ravel(), head_box])])
        self._least, self._most = (-0.5 - keypoints.min(axis=0)).tolist(), (size - 0.5 - keypoints.max(axis=0)).tolist()

    def __call__(self, right: int, down: int) -> dict[str, Any]:
        fields, moved = self._fields.copy(), np.dot((right, down, 1.0), self._moving)
        fields["keypoints"], fields["intrinsics"] = moved[:14].reshape(7, 2), moved[14:23].reshape(3, 3)
        fields["head_box"] = moved[23:]
        if not (self._least[0] <= right <= self._most[0] and self._least[1] <= down <= self._most[1]):
            labels = replace(self._labels, keypoints=fields["keypoints"])
            fields["visibility"] = labels.framed(self._size, self._size).visibility
        return fields

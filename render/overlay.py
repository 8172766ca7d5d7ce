"""Draw labels on pictures, for people to check."""

from collections.abc import Sequence
from math import ceil

import cv2
import numpy as np

from kilopose.calib import face
from kilopose.calib.arrays import Bytes, Floats
from kilopose.render.labels import OUTSIDE, VISIBLE, Labels

Colour = tuple[int, int, int]

RIGHT: Colour = (255, 170, 0)  # the subject's own right
LEFT: Colour = (0, 220, 255)
MIDDLE: Colour = (255, 255, 255)
AXES: tuple[Colour, ...] = ((255, 50, 50), (40, 220, 40), (60, 110, 255))
_SHADOW: Colour = (0, 0, 0)
_AXIS_TIPS = np.diag([1.0, 1.0, -1.0])  # out of the left ear, the chin and the nose, as papers on head pose draw them
_AXIS_LENGTH = 0.45  # head sizes
_SHIFT = 4  # bits below the pixel
_FAR = 1e6  # pixels: coordinates past this would overflow
_GAP = 2


def draw_labels(image: Bytes, labels: Labels, *, box: bool = False) -> Bytes:
    """An RGB copy of `image` (H, W, 3 or 4) with whichever labels are present.

    Keypoints are filled if visible and hollow if hidden; orange on the subject's right and cyan on the left.
    The axes leave the head by the left ear (red), the chin (green) and the nose (blue).
    """
    canvas = np.array(image[..., :3], order="C")
    centre, size = _head_extent(labels, *canvas.shape[:2])
    stroke = max(1, round(size / 110))
    if box and labels.head_box is not None:
        corners = labels.head_box[[[0, 1], [2, 1], [2, 3], [0, 3]]]
        for start, end in zip(corners, np.roll(corners, 1, axis=0), strict=True):
            _line(canvas, start, end, MIDDLE, max(1, stroke // 2))
    if labels.rotation is not None:
        origin, tips = _axes(labels, labels.rotation, centre, size)
        for axis in np.argsort(-(_AXIS_TIPS @ labels.rotation.T)[:, 2]):  # the nearest last
            _line(canvas, origin, tips[axis], AXES[axis], stroke)
    if labels.keypoints is not None:
        flags = [VISIBLE] * len(labels.keypoints) if labels.visibility is None else labels.visibility.tolist()
        for index in np.argsort(flags, kind="stable").tolist():
            if flags[index] != OUTSIDE:
                colour = _side_colour(index, labels)
                _dot(canvas, labels.keypoints[index], max(2.0, size / 55), colour, filled=flags[index] == VISIBLE)
    return canvas


def contact_sheet(images: Sequence[Bytes], columns: int) -> Bytes:
    """RGB `images` in rows of `columns`, each in the middle of a cell that fits the largest."""
    columns = max(1, min(columns, len(images)))
    height, width = (max((image.shape[axis] for image in images), default=0) + _GAP for axis in (0, 1))
    sheet = np.full((ceil(len(images) / columns) * height + _GAP, columns * width + _GAP, 3), 24, np.uint8)
    for index, image in enumerate(images):
        top = index // columns * height + (height + _GAP - image.shape[0]) // 2
        left = index % columns * width + (width + _GAP - image.shape[1]) // 2
        sheet[top : top + image.shape[0], left : left + image.shape[1]] = image[..., :3]
    return sheet


def _head_extent(labels: Labels, height: int, width: int) -> tuple[Floats, float]:
    """The head's middle and size in pixels, by the best label that there is."""
    if labels.head_box is not None and np.isfinite(labels.head_box).all():
        return (labels.head_box[:2] + labels.head_box[2:]) / 2, float(labels.head_box[2] - labels.head_box[0])
    if labels.keypoints is not None and len(points := labels.keypoints[np.isfinite(labels.keypoints).all(axis=1)]) > 1:
        return points.mean(axis=0), min(1.6 * float(np.ptp(points, axis=0).max()), max(height, width))
    return np.array([width - 1, height - 1]) / 2, 0.6 * min(height, width)


def _axes(labels: Labels, rotation: Floats, centre: Floats, size: float) -> tuple[Floats, Floats]:
    """The pixel of the head's origin, and those (3, 2) of the axes' tips. Without a camera, as seen from afar."""
    directions = _AXIS_TIPS @ rotation.T
    if labels.intrinsics is None or labels.translation is None:
        return centre, centre + _AXIS_LENGTH * size * directions[:, :2]
    focal = np.sqrt(abs(np.linalg.det(labels.intrinsics[:2, :2])))
    length = labels.translation[2] * min(_AXIS_LENGTH * size / focal, 0.9)
    points = np.vstack([labels.translation, labels.translation + length * directions]) @ labels.intrinsics.T
    pixels = points[:, :2] / np.where(points[:, 2:] > 0, points[:, 2:], np.nan)
    return pixels[0], pixels[1:]


def _side_colour(index: int, labels: Labels) -> Colour:
    """Of a pair, the right comes first among the face's keypoints, and the left among a body's, as in COCO."""
    twin = labels.mirrored_order[index] if index < len(labels.mirrored_order) else index
    if twin == index:
        return MIDDLE
    return RIGHT if (index < twin) == (labels.mirrored_order == face.MIRRORED_ORDER) else LEFT


def _fixed(point: Floats) -> tuple[int, int]:
    return round(float(point[0]) * 2**_SHIFT), round(float(point[1]) * 2**_SHIFT)


def _line(canvas: Bytes, start: Floats, end: Floats, colour: Colour, stroke: int) -> None:
    if (np.abs([start, end]) < _FAR).all():
        cv2.line(canvas, _fixed(start), _fixed(end), colour, stroke, cv2.LINE_AA, _SHIFT)


def _dot(canvas: Bytes, point: Floats, radius: float, colour: Colour, *, filled: bool) -> None:
    if not (np.abs(point) < _FAR).all():
        return
    stroke = max(1, round(radius / 3.5))
    if filled:
        cv2.circle(canvas, _fixed(point), round((radius + stroke / 2) * 2**_SHIFT), _SHADOW, -1, cv2.LINE_AA, _SHIFT)
    cv2.circle(canvas, _fixed(point), round(radius * 2**_SHIFT), colour, -1 if filled else stroke, cv2.LINE_AA, _SHIFT)

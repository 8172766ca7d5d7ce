"""The augmenters that move or cover a person, and keep the labels true. Each returns a new object."""

from math import ceil, cos, floor, radians, sin

import cv2
import numpy as np

from kilopose.augment.following import covered, moved
from kilopose.augment.placement import allowed_shifts, bounds
from kilopose.augment.sample import Sample
from kilopose.augment.sprites import blend
from kilopose.calib.arrays import Bytes, Floats
from kilopose.calib.errors import InputError
from kilopose.render.view import HALF_COVERED, Cutout

_ALIASING_SCALE = 0.7  # below this, bilinear sampling would skip pixels


def transform(cutout: Cutout, new_from_old: Floats, size: int | tuple[int, int]) -> Cutout:
    """Move the pixels by a similarity (2, 3) onto a canvas of `size`, which is a side or (width, height)."""
    width, height = _sides(size)
    matrix, rgba = np.asarray(new_from_old, float), cutout.rgba
    labels = moved(cutout.labels, matrix, (rgba.shape[1], rgba.shape[0]), (width, height))
    matrix = matrix[:2]
    keep = None if cutout.keep is None else cutout.keep @ matrix[:, :2].T + matrix[:, 2]
    if (scale := float(np.hypot(matrix[0, 0], matrix[1, 0]))) < _ALIASING_SCALE:
        old = np.array(rgba.shape[1::-1])
        new = np.ceil(old * scale).astype(int)
        rgba = np.asarray(cv2.resize(rgba, new.tolist(), interpolation=cv2.INTER_AREA), np.uint8)
        matrix = np.c_[matrix[:, :2] * (old / new), matrix[:, 2] + matrix[:, :2] @ (old / new - 1) / 2]
    return Cutout(_warped(rgba, matrix, width, height), labels, keep)


def flip(cutout: Cutout) -> Cutout:
    """Mirror left and right. Keypoints change sides, so that each keeps its meaning."""
    return _on_fitted_canvas(cutout, _linear(1, 0, mirror=True))


def turn(cutout: Cutout, degrees: float) -> Cutout:
    """Turn clockwise, on a canvas that grows to fit."""
    return _on_fitted_canvas(cutout, _linear(1, degrees, mirror=False))


def rescale(cutout: Cutout, factor: float) -> Cutout:
    if not factor > 0:
        raise InputError(f"A cut-out cannot be rescaled by {factor}. Pass a factor above 0.")
    return _on_fitted_canvas(cutout, _linear(factor, 0, mirror=False))


def place(
    cutout: Cutout,
    size: int | tuple[int, int],
    rng: np.random.Generator,
    *,
    fraction: tuple[float, float] = (0.4, 0.7),
    turn_deg: float = 0.0,
    mirror: bool = False,
    freedom: float = 1.0,
) -> Cutout:
    """Rescale and put at a random place in a frame of `size`, resampling once.

    The head box, or without one the whole person, takes a share of the frame drawn from `fraction`, and stays inside
    it. `freedom` is the share of the possible places that is used, about their middle.
    """
    width, height = _sides(size)
    linear = _linear(1, turn_deg, mirror)
    x0, y0, x1, y1 = bounds((_outline(cutout) if cutout.keep is None else cutout.keep) @ linear.T)
    share, across, down = rng.random(3).tolist()
    scale = fraction[0] + share * (fraction[1] - fraction[0])
    head_box = None
    if cutout.labels.head_box is None:
        scale /= max((x1 - x0) / width, (y1 - y0) / height)
    else:
        left, top, right, bottom = cutout.labels.head_box.tolist()
        half = scale * min(width, height) / 2
        scale = 2 * half / (right - left)
        x, y = (linear @ (scale * (left + right) / 2, scale * (top + bottom) / 2)).tolist()
        head_box = (x - half, y - half, x + half, y + half)
    x0, y0, x1, y1 = allowed_shifts((scale * x0, scale * y0, scale * x1, scale * y1), head_box, width, height, freedom)
    matrix = np.empty((2, 3))
    matrix[:, :2], matrix[:, 2] = scale * linear, (x0 + across * (x1 - x0), y0 + down * (y1 - y0))
    return transform(cutout, matrix, size)


def swap_background(cutout: Cutout, background: Bytes, *, edge: float | None = None) -> Sample:
    """Put the person on RGB of the canvas's size.

    `edge` changes how the two meet, but not the mask: 0 is a hard cut, and more is a feather of that many pixels.
    """
    if background.shape != (*cutout.rgba.shape[:2], 3) or background.dtype != np.uint8:
        raise InputError(
            f"The background is {background.dtype} {background.shape}, and the cut-out {cutout.rgba.shape[:2]}. "
            "Pass uint8 RGB of the cut-out's size, or `place` the cut-out first."
        )
    opacity = alpha = np.asarray(cv2.extractChannel(cutout.rgba, 3), np.uint8)
    if edge == 0:
        opacity = binary_mask(alpha)
    elif edge:
        box = (2 * max(1, round(edge)) + 1,) * 2
        opacity = np.minimum(alpha, np.asarray(cv2.blur(alpha, box, borderType=cv2.BORDER_REPLICATE), np.uint8))
    return Sample(blend(cutout.rgba, opacity, background), alpha, cutout.labels)


def binary_mask(coverage: Bytes) -> Bytes:
    return np.asarray(cv2.threshold(coverage, HALF_COVERED - 1, 255, cv2.THRESH_BINARY)[1], np.uint8)


def occlude(
    sample: Sample, rng: np.random.Generator, texture: Bytes | None = None, *, size: tuple[float, float] = (0.15, 0.45)
) -> Sample:
    """Cover part of the head, or without a head box of the person, with a shape cut from `texture` or of one colour.

    `size` is the shape's width as a share of the head's. The mask loses what is covered; keypoints there are hidden.
    """
    height, width = sample.mask.shape
    if texture is not None and texture.shape != sample.image.shape:
        raise InputError(f"The texture is {texture.shape}. Pass uint8 RGB of the sample's size, {sample.image.shape}.")
    labels = sample.labels
    x, y, w, h = cv2.boundingRect(sample.mask) if labels.head_box is None else (0, 0, 0, 0)
    x0, y0, x1, y1 = (x, y, x + w, y + h) if labels.head_box is None else labels.head_box.tolist()
    corners = (4, 4, 6, 24)[int(4 * rng.random())]
    around = (np.arange(corners) + rng.uniform(-0.25, 0.25, corners)) * (2 * np.pi / corners)
    radius, stretch = rng.uniform(*size) * max(x1 - x0, y1 - y0) / 2, rng.uniform(1, 2)
    shape = np.c_[np.cos(around) * stretch, np.sin(around) / stretch] @ _linear(radius, rng.uniform(0, 180), False)
    shape += (x0 + rng.uniform(0.1, 0.9) * (x1 - x0), y0 + rng.uniform(0.15, 1.05) * (y1 - y0))

    cover = np.zeros((height, width), np.uint8)
    cv2.fillPoly(cover, [np.round(16 * shape).astype(np.int32)], (255,), cv2.LINE_AA, shift=4)
    x, y, w, h = cv2.boundingRect(cover)
    window = np.s_[y : y + h, x : x + w]
    if w == 0:
        return sample
    fill = np.full((h, w, 3), rng.integers(0, 256, 3), np.uint8) if texture is None else texture[window]
    fill = np.asarray(cv2.cvtColor(fill, cv2.COLOR_RGB2RGBA), np.uint8)
    image, mask = sample.image.copy(), sample.mask.copy()
    image[window] = blend(fill, cover[window], image[window])
    mask[window] = (mask[window] * (255 - cover[window].astype(np.uint16)) + 127) // 255
    return Sample(image, mask, covered(labels, cover))


def _warped(rgba: Bytes, matrix: Floats, width: int, height: int) -> Bytes:
    """Resamples only the part of the new canvas that the old one reaches."""
    (a, b, x), (c, d, y) = matrix.tolist()
    corners = [(across, down) for across in (-1, rgba.shape[1]) for down in (-1, rgba.shape[0])]
    xs, ys = [a * u + b * v + x for u, v in corners], [c * u + d * v + y for u, v in corners]
    left, top = max(floor(min(xs)), 0), max(floor(min(ys)), 0)
    columns, rows = min(ceil(max(xs)), width) - left, min(ceil(max(ys)), height) - top
    warped = np.zeros((height, width, 4), np.uint8)
    if columns > 0 and rows > 0:
        window = warped[top : top + rows, left : left + columns]
        cv2.warpAffine(rgba, np.array([[a, b, x - left], [c, d, y - top]]), (columns, rows), window, cv2.INTER_LINEAR)
    return warped


def _sides(size: int | tuple[int, int]) -> tuple[int, int]:
    width, height = size if isinstance(size, tuple | list) else (size, size)
    if min(width, height) < 1:
        raise InputError(f"A canvas cannot be {width} by {height} pixels. Pass a size of 1 or more.")
    return int(width), int(height)


def _linear(scale: float, turn_deg: float, mirror: bool) -> Floats:
    """A mirror, then a clockwise turn and a scale."""
    c, s = scale * cos(radians(turn_deg)), scale * sin(radians(turn_deg))
    return np.array([[-c, -s], [-s, c]] if mirror else [[c, -s], [s, c]])


def _on_fitted_canvas(cutout: Cutout, linear: Floats) -> Cutout:
    height, width = cutout.rgba.shape[:2]
    x0, y0, x1, y1 = bounds((np.array([[0, 0], [width, 0], [0, height], [width, height]]) - 0.5) @ linear.T)
    size = int(np.ceil(x1 - x0 - 1e-6)), int(np.ceil(y1 - y0 - 1e-6))
    return transform(cutout, np.c_[linear, (-0.5 - x0, -0.5 - y0)], size)


def _outline(cutout: Cutout) -> Floats:
    person = np.asarray(cv2.extractChannel(cutout.rgba, 3) > 0, np.uint8)
    contours, _ = cv2.findContours(person, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        raise InputError("The cut-out's mask is empty, so there is no person to place.")
    corners = cv2.convexHull(np.vstack(contours)).reshape(-1, 1, 2)
    return np.asarray(corners + np.array([[-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]])).reshape(-1, 2)

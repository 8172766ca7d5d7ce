"""What cameras and compression do to a picture. Each takes and gives RGB (H, W, 3), and moves nothing."""

from functools import lru_cache

import cv2
import numpy as np
import simplejpeg

from kilopose.calib.arrays import Bytes, Ints
from kilopose.render.jit import lean_kernel

_LUMA = np.array([[0.299, 0.587, 0.114]] * 3)
_LEVELS = np.arange(256) / 255
_GREY_SHARE = 0.06


def jitter_colour(image: Bytes, rng: np.random.Generator, strength: float = 1.0) -> Bytes:
    """Change exposure, contrast, saturation, white balance and gamma. Now and then the result is grey."""
    exposure, contrast, saturation, red, blue, gamma, grey = (strength * rng.uniform(-1, 1, 7)).tolist()
    saturation = 0 if grey > (1 - 2 * _GREY_SHARE) * strength else 1 + 0.5 * saturation
    brightness = 2 ** (0.4 * exposure - 0.1 * strength)  # more often darker: what clips is lost
    gain = brightness * 2 ** (0.4 * contrast - 0.1 * strength)
    matrix = np.empty((3, 4), np.float32)
    balance = (gain * (1 + 0.12 * red), gain, gain * (1 + 0.15 * blue))
    matrix[:, :3] = (saturation * np.eye(3) + (1 - saturation) * _LUMA) * balance
    matrix[:, 3] = 110 * (brightness - gain)
    image = np.asarray(cv2.transform(image, matrix), np.uint8)
    if abs(gamma) > 0.6 * strength:  # a slight change of gamma is lost in the rest
        image = np.asarray(cv2.LUT(image, (255 * _LEVELS ** (2 ** (0.6 * gamma)) + 0.5).astype(np.uint8)), np.uint8)
    return image


def blur(image: Bytes, rng: np.random.Generator, sigma: float) -> Bytes:
    """Defocus, or motion along one axis, with a deviation of about `sigma` pixels."""
    across, down = ((sigma, sigma), (sigma, sigma), (2 * sigma, 0.0), (0.0, 2 * sigma))[int(4 * rng.random())]
    box = [2 * round(3**0.5 * each) + 1 for each in (across, down)]  # odd, so that nothing shifts
    return np.asarray(cv2.blur(image, box), np.uint8)


def add_noise(image: Bytes, rng: np.random.Generator, level: float) -> Bytes:
    """Sensor noise with a deviation of `level` grey levels, rounded to a whole one."""
    grain = _grain(image.size, round(level))
    start = int(rng.integers(len(grain) - image.size))
    noisy = np.empty(image.shape, np.uint8)
    _add(image.ravel(), grain[start:], noisy.ravel())
    return noisy


def lower_resolution(image: Bytes, factor: float, jpeg_quality: int | None = None) -> Bytes:
    """As if taken with `factor` times the pixels along each side, perhaps saved as a JPEG, and enlarged again."""
    height, width = image.shape[:2]
    size = (max(2, round(width * factor)), max(2, round(height * factor)))
    small = image
    while small.shape[1] >= 2 * size[0] and small.shape[0] >= 2 * size[1]:  # halving is the quick way to average
        small = np.asarray(cv2.resize(small, (small.shape[1] // 2, small.shape[0] // 2)), np.uint8)
    small = np.asarray(cv2.resize(small, size), np.uint8)
    if jpeg_quality is not None:
        small = damage_jpeg(small, jpeg_quality)
    return np.asarray(cv2.resize(small, (width, height)), np.uint8)


def damage_jpeg(image: Bytes, quality: int) -> Bytes:
    encoded = simplejpeg.encode_jpeg(np.ascontiguousarray(image), quality, "RGB", "420")
    return np.asarray(simplejpeg.decode_jpeg(encoded, "RGB", fastupsample=True), np.uint8)


@lean_kernel
def _add(values: Bytes, noise: Ints, sums: Bytes) -> None:
    for n in range(len(values)):
        sums[n] = min(max(np.int16(values[n]) + noise[n], 0), 255)


@lru_cache(maxsize=16)
def _grain(size: int, level: int) -> Ints:
    """Noise to cut pieces of `size` from: drawing it anew would cost more than the rest of a sample."""
    noise = np.random.default_rng(level).standard_normal(size + 100_000, np.float32) * level
    return np.asarray(np.clip(noise.round(), -127, 127), np.int8)

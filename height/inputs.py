"""What the networks are fed: vectors for Linear and ShallowNet, and crops for DeepNet."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from kilopose.augment import Backgrounds, place, swap_background
from kilopose.augment.draws import generator
from kilopose.calib.arrays import Bytes, Floats
from kilopose.height.crops import padded, scaled, shrink_factor
from kilopose.height.features import DESCRIPTOR_LENGTH
from kilopose.height.joints import NAMES, centred
from kilopose.height.samples import Sample, Samples, pixels
from kilopose.height.settings import Settings
from kilopose.render.view import HALF_COVERED, Cutout

VECTOR_LENGTHS = {"body": 2 * len(NAMES), "face": DESCRIPTOR_LENGTH}
_BODY_FRACTION = (0.7, 0.98)  # of the frame, after a swap


class Inputs(Protocol):
    def __len__(self) -> int: ...

    def batch(self, indices: Sequence[int], epoch: int | None = None) -> list[Tensor]:
        """A network's arguments. Only a training passes `epoch`, and only then is anything augmented."""


class Vectors:
    def __init__(self, vectors: Floats) -> None:
        self.all = torch.tensor(vectors, dtype=torch.float32)

    def __len__(self) -> int:
        return len(self.all)

    def batch(self, indices: Sequence[int], epoch: int | None = None) -> list[Tensor]:
        return [self.all[list(indices)]]


def vectors_of(samples: Samples, settings: Settings) -> Vectors:
    def vector(sample: Sample) -> Floats:
        parts = {"body": centred(sample.features.joints).ravel(), "face": sample.features.descriptor}
        return np.concatenate([parts[stream] for stream in settings.streams])

    return Vectors(np.array([vector(sample) for sample in samples]))


class Crops:
    """Each batch is a pure function of the seed, the epoch and the indices."""

    def __init__(self, samples: Samples, settings: Settings, backgrounds: Backgrounds | None = None) -> None:
        self._samples, self._settings, self._backgrounds = samples, settings, backgrounds

    def __len__(self) -> int:
        return len(self._samples)

    def batch(self, indices: Sequence[int], epoch: int | None = None) -> list[Tensor]:
        tensors = []
        for stream in self._settings.streams:
            swaps = [self._swapped(i, epoch) if stream == "body" and epoch is not None else None for i in indices]
            crops = [
                padded(pixels(getattr(self._samples[index], stream)), self._settings.size) if swap is None else swap
                for index, swap in zip(indices, swaps, strict=True)
            ]
            images = torch.from_numpy(np.array(crops)).permute(0, 3, 1, 2) / 255
            tensors.append(images)
        return tensors

    def _swapped(self, index: int, epoch: int) -> Bytes | None:
        """The body crop on another background, at another size and place. None if it is to stay as it is."""
        sample, settings = self._samples[index], self._settings
        rng = generator(settings.seed, "swap", epoch, index)
        if self._backgrounds is None or sample.mask is None or rng.random() >= settings.swap_share:
            return None
        body, mask = pixels(sample.body), pixels(sample.mask)[..., 0]
        scale = shrink_factor(body, 2 * settings.size)
        if mask.shape != body.shape[:2] or (mask := scaled(mask, scale)).max() < HALF_COVERED:
            return None
        cutout = Cutout.from_image(scaled(body, scale), mask)
        placed = place(cutout, settings.size, rng, fraction=_BODY_FRACTION)
        return swap_background(placed, self._backgrounds.crop(rng)).image

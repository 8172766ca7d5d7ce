"""A sample as a pure function of the bank, the epoch and an index. Shards and live loading both come from here."""

from functools import lru_cache
from math import ceil, floor
from typing import Any

import numpy as np

from kilopose.augment.augmenters import binary_mask
from kilopose.augment.bank import Bank, Entry
from kilopose.augment.draws import generator, uniforms
from kilopose.augment.order import Order
from kilopose.augment.pipeline import Augmenter
from kilopose.augment.sample import Sample
from kilopose.augment.sprites import paste

SPLITS = ("train", "val")


class Sampler:
    """The samples of one split."""

    def __init__(self, bank: Bank, split: str) -> None:
        self.bank, self.split = bank, split
        self._recipe = recipe = bank.recipe
        self._resamples, self._retouches = recipe.resamples, recipe.retouches
        self._augmenter = Augmenter(recipe, bank.backgrounds)
        views = bank.records[:, 0]
        slots = np.repeat(np.arange(len(views)), views["weight"] * (views["val"] == (split == "val")))
        self._order = lru_cache(2)(lambda epoch: Order(slots, len(self), recipe.seed, split, epoch))

    def __len__(self) -> int:
        return self.bank.index.samples.get(self.split, 0)

    def key(self, index: int) -> str:
        return f"{self.bank.index.key}-{self.split}-{index:010d}"

    def sample(self, epoch: int, index: int) -> dict[str, Any]:
        """`image`, `mask` and the label fields. Label arrays may be shared between samples."""
        recipe, bank = self._recipe, self.bank
        view, turn = self._order(epoch)[index]
        variant, size = divmod(turn, bank.index.sizes)
        size = (size + view) % bank.index.sizes
        entry = bank.entry(view, size)
        across, down, *crop = uniforms(recipe.seed, self.split, epoch, index)
        first, any_one, _, _ = uniforms(recipe.seed, epoch, view, index if recipe.poses == "free" else -1)
        if recipe.poses == "free":
            background = int(any_one * len(bank.backgrounds))
        else:  # a view runs through `swaps` backgrounds in a row, and meets each at every size
            swap = variant * bank.index.sizes + size if recipe.samples else variant % recipe.swaps
            background = (int(first * len(bank.backgrounds)) + swap) % len(bank.backgrounds)
        behind = bank.backgrounds.crop_at(background, *crop)

        if self._resamples or self._retouches:
            rng = generator(recipe.seed, self.split, epoch, index, "augment")
        binary = recipe.masks == "binary"
        if self._resamples:
            sample = self._augmenter.compose(entry.as_cutout(), behind, self._head_pixels(entry), rng)
        else:
            x0, y0, x1, y1 = entry.shifts
            right, lower = _whole_between(x0, x1, across), _whole_between(y0, y1, down)
            image, mask = paste(entry.sprite, right, lower, behind, binary=binary and not self._retouches)
            sample = Sample(image, mask, entry.labels.shifted(right, lower).framed(recipe.size, recipe.size))
        if self._retouches:
            sample = self._augmenter.retouch(sample, rng)
        item: dict[str, Any] = {"image": sample.image}
        if recipe.masks != "none":
            item["mask"] = binary_mask(sample.mask) if binary and (self._resamples or self._retouches) else sample.mask
        item |= sample.labels.as_fields()
        item |= entry.provenance._asdict()
        item["background"] = bank.backgrounds.names[background]
        return item

    def _head_pixels(self, entry: Entry) -> tuple[float, float]:
        low, high = self._recipe.head_pixels
        if self._recipe.poses == "free" and entry.provenance.source == "photo":
            return low, high
        zoom = 1 + self._recipe.zoom
        return max(low, entry.head_size / zoom), min(high, entry.head_size * zoom)


def _whole_between(low: float, high: float, share: float) -> int:
    least, most = ceil(low), floor(high)
    return least + int(share * (most - least + 1)) if least <= most else round((low + high) / 2)

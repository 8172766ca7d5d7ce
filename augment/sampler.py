"""A sample as a pure function of the bank, the epoch and an index. Shards and live loading both come from here."""

from collections.abc import Sequence
from functools import lru_cache
from math import ceil, floor
from typing import Any, NamedTuple

import numpy as np

from kilopose.augment.augmenters import binary_mask
from kilopose.augment.bank import Bank, Entry
from kilopose.augment.draws import generator, uniforms
from kilopose.augment.order import Order
from kilopose.augment.pipeline import Augmenter
from kilopose.augment.sample import Sample
from kilopose.augment.sprites import paste
from kilopose.calib.arrays import Bytes

SPLITS = ("train", "val")


class _Pick(NamedTuple):
    """What a sample is made of."""

    entry: Entry
    background: str
    behind: Bytes
    right: int  # the shift, if the view is only moved
    down: int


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
        return self.samples(epoch, (index,))[0]

    def samples(self, epoch: int, indices: Sequence[int]) -> list[dict[str, Any]]:
        """`sample` for each index. Taking each step for all of them in turn keeps its code in the processor's cache."""
        recipe, binary = self._recipe, self._recipe.masks == "binary"
        picks = [self._pick(epoch, index) for index in indices]
        plain = not (self._resamples or self._retouches)
        rngs = [] if plain else [generator(recipe.seed, self.split, epoch, index, "augment") for index in indices]
        if self._resamples:
            samples = [
                self._augmenter.compose(pick.entry.as_cutout(), pick.behind, self._head_pixels(pick.entry), rng)
                for pick, rng in zip(picks, rngs, strict=True)
            ]
        else:
            pasted = [
                paste(pick.entry.sprite, pick.right, pick.down, pick.behind, binary=binary and plain) for pick in picks
            ]
            samples = [
                Sample(image, mask, pick.entry.labels.shifted(pick.right, pick.down).framed(recipe.size, recipe.size))
                for pick, (image, mask) in zip(picks, pasted, strict=True)
            ]
        if self._retouches:
            samples = list(map(self._augmenter.retouch, samples, rngs))
        items = []
        for pick, sample in zip(picks, samples, strict=True):
            item: dict[str, Any] = {"image": sample.image}
            if recipe.masks != "none":
                item["mask"] = binary_mask(sample.mask) if binary and not plain else sample.mask
            item.update(sample.labels.as_fields())
            item.update(pick.entry.provenance, background=pick.background)
            items.append(item)
        return items

    def _pick(self, epoch: int, index: int) -> _Pick:
        recipe, sizes, backgrounds = self._recipe, self.bank.index.sizes, self.bank.backgrounds
        view, turn, first = self._order(epoch)[index]
        variant, size = divmod(turn, sizes)
        size = (size + view) % sizes
        entry = self.bank.entry(view, size)
        across, down, crop_across, crop_down = uniforms(recipe.seed, self.split, epoch, index)
        # A view runs through backgrounds that lie next to each other in the pool: `swaps` of them, at every size.
        swap = turn if recipe.samples or recipe.poses == "free" else variant % recipe.swaps
        background = (first + swap) % len(backgrounds.names)
        x0, y0, x1, y1 = entry.shifts
        behind = backgrounds.crop_at(background, crop_across, crop_down)
        right, lower = _whole_between(x0, x1, across), _whole_between(y0, y1, down)
        return _Pick(entry, backgrounds.names[background], behind, right, lower)

    def _head_pixels(self, entry: Entry) -> tuple[float, float]:
        low, high = self._recipe.head_pixels
        if self._recipe.poses == "free" and entry.provenance["source"] == "photo":
            return low, high
        # Only smaller: enlarging a view would blur it, and coarsen its outline.
        return max(low, entry.head_size / (1 + self._recipe.zoom)), entry.head_size


def _whole_between(low: float, high: float, share: float) -> int:
    least, most = ceil(low), floor(high)
    return least + int(share * (most - least + 1)) if least <= most else round((low + high) / 2)

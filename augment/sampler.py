"""A sample as a pure function of the bank, the epoch and an index. Shards and live loading both come from here."""

from collections.abc import Iterator, Sequence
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
from kilopose.render.labels import Labels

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
        return next(self.samples(epoch, (index,)))

    def samples(self, epoch: int, indices: Sequence[int]) -> Iterator[dict[str, Any]]:
        """`sample` for each index. Taking a step for all of them in turn keeps its code in the processor's cache."""
        picks = [self._pick(epoch, index) for index in indices]
        if self._resamples or self._retouches:
            rngs = [generator(self._recipe.seed, self.split, epoch, index, "augment") for index in indices]
            return self._augmented(picks, rngs)
        return self._moved(picks)

    def _moved(self, picks: list[_Pick]) -> Iterator[dict[str, Any]]:
        """Pixels are made as each sample is asked for, so that they are still in the cache when they are used."""
        binary = self._recipe.masks == "binary"
        for pick, fields in zip(picks, [pick.entry.shifted(pick.right, pick.down) for pick in picks], strict=True):
            image, mask = paste(pick.entry.sprite, pick.right, pick.down, pick.behind, binary=binary)
            yield self._item(pick, image, mask, fields)

    def _augmented(self, picks: list[_Pick], rngs: list[np.random.Generator]) -> Iterator[dict[str, Any]]:
        samples = list(map(self._composed, picks, rngs))
        if self._retouches:
            samples = list(map(self._augmenter.retouch, samples, rngs))
        for pick, sample in zip(picks, samples, strict=True):
            mask = binary_mask(sample.mask) if self._recipe.masks == "binary" else sample.mask
            yield self._item(pick, sample.image, mask, sample.labels.as_fields())

    def _composed(self, pick: _Pick, rng: np.random.Generator) -> Sample:
        if self._resamples:
            return self._augmenter.compose(pick.entry.as_cutout(), pick.behind, self._head_pixels(pick.entry), rng)
        image, mask = paste(pick.entry.sprite, pick.right, pick.down, pick.behind, binary=False)
        return Sample(image, mask, Labels.from_fields(pick.entry.shifted(pick.right, pick.down)))

    def _item(self, pick: _Pick, image: Bytes, mask: Bytes, fields: dict[str, Any]) -> dict[str, Any]:
        fields.update(pick.entry.provenance, background=pick.background, image=image)
        if self._recipe.masks != "none":
            fields["mask"] = mask
        return fields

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

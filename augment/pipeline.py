"""The 2D half of a recipe, applied to one cut-out."""

import numpy as np

from kilopose.augment import effects
from kilopose.augment.augmenters import occlude, place, swap_background
from kilopose.augment.backgrounds import Backgrounds
from kilopose.augment.pose_law import PoseLaw
from kilopose.augment.recipe import Recipe
from kilopose.augment.sample import Sample
from kilopose.calib.arrays import Bytes
from kilopose.render.view import Cutout

_SMALLEST_HEAD = 20  # pixels: below this, a sample would be a blot with a label
_WIDEST_FEATHER = 0.01  # of the frame


class Augmenter:
    """`Augmenter(recipe, backgrounds)(cutout, rng)` gives a sample of the recipe's size."""

    def __init__(self, recipe: Recipe, backgrounds: Backgrounds) -> None:
        self._recipe, self._backgrounds, self._poses = recipe, backgrounds, PoseLaw(recipe)
        self._least_resolution = min(1.0, _SMALLEST_HEAD / recipe.head_pixels[0])

    def __call__(self, cutout: Cutout, rng: np.random.Generator) -> Sample:
        return self.retouch(self.compose(cutout, self._backgrounds.crop(rng), self._recipe.head_pixels, rng), rng)

    def compose(
        self, cutout: Cutout, background: Bytes, head_pixels: tuple[float, float], rng: np.random.Generator
    ) -> Sample:
        """Flip, turn, rescale and place the person, and put the background behind."""
        recipe = self._recipe
        mirror, turn_deg = self._poses.vary(cutout.labels.rotation, rng)
        fraction = (head_pixels[0] / recipe.size, head_pixels[1] / recipe.size)
        placed = place(
            cutout, recipe.size, rng, fraction=fraction, turn_deg=turn_deg, mirror=mirror, freedom=recipe.shift
        )
        varied, width = rng.random(2).tolist()
        edge = max(0.0, 1.5 * width - 0.5) * _WIDEST_FEATHER * recipe.size if varied < recipe.edges else None
        return swap_background(placed, background, edge=edge)

    def retouch(self, sample: Sample, rng: np.random.Generator) -> Sample:
        """Occlude, then damage the picture in the order that a camera would."""
        recipe = self._recipe
        occluder, colour, blur, noise, damage = rng.random(5).tolist()
        if occluder < recipe.occluders:
            texture = self._backgrounds.crop(rng) if rng.random() < 0.7 else None
            sample = occlude(sample, rng, texture, size=recipe.occluder_size)
        image = sample.image
        if colour < recipe.colour:
            image = effects.jitter_colour(image, rng, recipe.colour_strength)
        if blur < recipe.blur:
            image = effects.blur(image, rng, recipe.size * rng.uniform(*recipe.blur_size))
        if noise < recipe.noise:
            image = effects.add_noise(image, rng, rng.uniform(*recipe.noise_level))
        # One draw decides both, as small pictures are the ones that get compressed hardest.
        quality = round(rng.uniform(*recipe.jpeg_quality)) if damage < recipe.jpeg else None
        if damage < recipe.low_resolution:
            image = effects.lower_resolution(
                image, max(rng.uniform(*recipe.resolution), self._least_resolution), quality
            )
        elif quality is not None:
            image = effects.damage_jpeg(image, quality)
        return Sample(image, sample.mask, sample.labels)

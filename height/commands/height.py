"""`augment height`."""

import click

from kilopose.height.commands import _synth


@click.group("height", commands=[_synth.command])
def command() -> None:
    """Estimate a person's height from one image.

    One image tells little: in the paper that this follows, the best model erred by 5.56 cm on average, and the mean
    height of the person's gender by 5.91 cm.
    """

"""`augment verify`."""

from pathlib import Path

import click

from kilopose.render.commands._shared import workers_option


@click.command("verify", short_help="Check a data set for damage.")
@click.argument("out", type=click.Path(exists=True, file_okay=False, path_type=Path))
@workers_option
def command(out: Path, workers: int) -> None:
    """Check every sample in OUT, a folder that `augment render` wrote.

    It checks counts, checksums and the form of each sample, and that the labels agree with each other and with the
    masks. Of a bank, it checks the samples of epoch 0. Any damage, or an unfinished run, gives exit status 1.
    """
    from kilopose.augment.verify.folder import verify
    from kilopose.calib.errors import InputError, counted
    from kilopose.render.commands._progress import Terminal

    verdict = verify(out, workers, Terminal())
    for line in verdict.damage:
        click.echo(f"{line.rstrip('.')}.")
    if verdict.damage:
        raise InputError(
            f"{out} is damaged: {counted(len(verdict.damage), 'finding')}, listed above. "
            "The same `augment render` command again mends files that are missing or fail their checksums; "
            "for anything else, render into a new folder."
        )
    manifest = verdict.manifest
    where = counted(len(manifest.shards), "shard") if manifest.format == "shards" else "epoch 0 of its bank"
    click.echo(
        f"{out} is sound: {counted(verdict.samples, 'sample')} of {counted(manifest.views, 'view')}, in {where}."
    )

"""Write commands.md from the commands' own help: `make docs`."""

from collections.abc import Iterator
from pathlib import Path

import click

from kilopose.cli import main


def _sections(command: click.Command, context: click.Context) -> Iterator[str]:
    if not isinstance(command, click.Group):
        yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
        return
    for name in command.list_commands(context):
        if inner := command.get_command(context, name):
            yield from _sections(inner, click.Context(inner, context, name))


def page() -> str:
    context = click.Context(main, info_name="augment", terminal_width=116, **main.context_settings)
    return "\n".join(["# Commands\n\nThis page repeats each command's `--help`.\n", *_sections(main, context)])


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), "utf-8")

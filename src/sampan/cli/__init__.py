"""The `sampan` command. To add a subcommand, write its file and add a row to COMMANDS."""

import pkgutil

import click

from sampan.version import full_version, sampan_version

# Loaded on use, so that no command waits for another's imports.
COMMANDS = {
    "explain": "sampan.cli.explain:explain",
    "run": "sampan.cli.run:run",
    "link": "sampan.cli.link:link",
    "unlink": "sampan.cli.link:unlink",
    "inspect": "sampan.cli.inspect:inspect",
    "convert": "sampan.cli.convert:convert",
    "bench": "sampan.cli.bench:bench",
    "trace": "sampan.cli.trace:trace",
}


class LazyGroup(click.Group):
    """A group whose subcommands are the rows of COMMANDS."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(COMMANDS[cmd_name]) if cmd_name in COMMANDS else None


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(
    sampan_version, message=f"sampan %(version)s, following Paddle {full_version}"
)
def main() -> None:
    """Run PaddlePaddle programs and models without Paddle."""

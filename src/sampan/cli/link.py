"""`sampan link` and `sampan unlink`: make this environment take Sampan for Paddle, and undo it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import click

from sampan.compat import link as linking
from sampan.version import full_version


@contextlib.contextmanager
def _site_directory() -> Iterator[Path]:
    directory = linking.site_directory()
    try:
        yield directory
    except linking.LinkError as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        raise click.ClickException(f"cannot change {directory}: {error.strerror}") from None


@click.command()
@click.option(
    "--version",
    default=full_version,
    show_default=True,
    help="The version of paddlepaddle that pip sees, for packages that pin one.",
)
def link(version: str) -> None:
    """Make `import paddle` give Sampan in this environment.

    pip then counts paddlepaddle as installed. An environment with a real Paddle is refused.
    """
    with _site_directory() as directory:
        linking.link(directory, version)
    click.echo(f"Linked: `paddle` is Sampan, as paddlepaddle {version} in {directory}")


@click.command()
def unlink() -> None:
    """Undo `sampan link`."""
    with _site_directory() as directory:
        was_linked = linking.unlink(directory)
    click.echo(f"Unlinked {directory}" if was_linked else f"There is no link in {directory}")

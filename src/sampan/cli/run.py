"""`sampan run`: start a Python program in which `paddle` is Sampan."""

import click

import sampan_launcher

# Everything from the program's name on belongs to the program.
PROGRAM_SETTINGS = {"ignore_unknown_options": True, "allow_interspersed_args": False}
program_argument = click.argument(
    "program",
    nargs=-1,
    required=True,
    type=click.UNPROCESSED,
    metavar="(SCRIPT | -m MODULE | -c CODE | COMMAND) [ARGS]...",
)


@click.command(context_settings=PROGRAM_SETTINGS)
@program_argument
def run(program: tuple[str, ...]) -> None:
    """Run a Python program with Sampan as `paddle`.

    It takes the arguments that `python` takes, or the name of an installed command, and exits with
    the program's exit code.
    """
    sampan_launcher.run(list(program))

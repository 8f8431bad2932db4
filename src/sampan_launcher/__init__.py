"""The `sampan` command's entry point, and the start of programs under the `paddle` alias.

`sampan run` becomes a fresh `python`, so arguments, `__main__`, tracebacks, signals and exit codes
are Python's own, and a script can still set OMP_NUM_THREADS before NumPy loads. This package
stands outside `sampan` so that getting there imports nothing but the standard library.
"""

import os
import sys

STARTUP_DIRECTORY = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")

# What startup/sitecustomize.py reads. The first names the one Python environment that obeys.
PREFIX_VARIABLE = "SAMPAN_PREFIX"
ALIAS_VARIABLE = "SAMPAN_ALIAS"
TRACE_VARIABLE = "SAMPAN_TRACE"
# Set within a rank, whose own children are no ranks.
_WATCHED_VARIABLE = "SAMPAN_RANK_WATCHED"


def main() -> None:
    """Start a program at once for `sampan run ...`; leave everything else to the full parser."""
    command, *arguments = sys.argv[1:] or [""]
    if command == "run" and arguments and arguments[0] not in ("-h", "--help"):
        run(arguments)
    else:
        from sampan import cli

        cli.main(prog_name="sampan")


def run(arguments: list[str]) -> None:
    """Replace this process with `python *arguments` or a command, in which `paddle` is Sampan."""
    command, environment = prepare(arguments, {ALIAS_VARIABLE: "1"})
    if os.name == "nt":  # there, exec returns to the shell before the program ends
        import subprocess

        sys.exit(subprocess.call(command, env=environment))
    if "PMI_FD" in environment and _WATCHED_VARIABLE not in environment:
        environment[_WATCHED_VARIABLE] = "1"
        if rank := os.fork():
            _watch_rank(rank)
    try:
        os.execve(command[0], command, environment)
    except OSError as error:
        sys.exit(f"sampan: cannot start {command[0]}: {error.strerror}")


def prepare(arguments: list[str], settings: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    """The command line and the environment of a program whose Python obeys `settings`."""
    environment = os.environ | startup_variables(settings)
    name = arguments[0]
    is_program = os.path.isfile(name) or os.path.isfile(os.path.join(name, "__main__.py"))
    if is_program or name.startswith("-") or name.endswith(".py") or os.path.dirname(name):
        return _python_command(arguments), environment
    import shutil
    import sysconfig

    # The environment need not be activated: its commands, and its `python`, come first.
    scripts = sysconfig.get_path("scripts")
    environment["PATH"] = os.pathsep.join([scripts, *os.get_exec_path()])
    found = shutil.which(name, path=environment["PATH"])
    if found is None:
        sys.exit(f"sampan: {name} is neither a Python program nor an installed command")
    if os.path.dirname(found) != scripts and (python := _foreign_python(found)):
        sys.exit(
            f"sampan: {found} runs on {python}, which is not Sampan's environment. Install the "
            f"command with `{sys.executable} -m pip`."
        )
    return [found, *arguments[1:]], environment


def _foreign_python(command: str) -> str | None:
    """The interpreter that a script's first line names, if it is another environment's Python."""
    with open(command, "rb") as file:
        line = os.fsdecode(file.readline(1024))
    python = "".join(line[2:].split()[:1]) if line.startswith("#!") else ""
    is_foreign = os.path.dirname(python) != os.path.dirname(sys.executable)
    return python if is_foreign and os.path.basename(python).startswith("python") else None


def _watch_rank(process: int) -> None:
    """Wait for a rank of an MPICH job, and end the job if it fails.

    Left alone, mpiexec lets the others wait for ever for a rank that fails before it connects.
    """
    import signal
    import time

    # mpiexec sends these to the whole process group, so the rank gets them itself.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
    if status:
        status = status if status > 0 else 128 - status
        print(f"sampan: rank {os.getenv('PMI_RANK')} failed with status {status}", file=sys.stderr)
        time.sleep(0.3)  # mpiexec drops the output that it has not passed on by the abort
        os.write(int(os.environ["PMI_FD"]), f"cmd=abort exitcode={status}\n".encode())
    sys.exit(status)


def _python_command(arguments: list[str]) -> list[str]:
    """The command line of `python *arguments`, keeping the options of `python -u -m sampan`."""
    launch = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    options = launch[:-2] if launch[-2:] == ["-m", "sampan"] else []
    command = [sys.executable, *options, *arguments]
    for option in command[1:]:
        if option in ("-", "--") or option.startswith(("-m", "-c")):
            break
        if option.startswith(("-W", "-X", "--")):
            continue
        if option.startswith("-") and set(option) & set("EIS"):
            sys.exit(
                f"sampan: Python's option {option} turns off the start-up hook that provides "
                "`paddle`. Leave it out, or call sampan.install() in the program."
            )
        if not option.startswith("-") and os.path.exists(option):
            break
    return command


def startup_variables(settings: dict[str, str]) -> dict[str, str]:
    """The environment variables that make new interpreters of this environment obey `settings`."""
    path = os.environ.get("PYTHONPATH")
    others = (
        [entry for entry in path.split(os.pathsep) if entry != STARTUP_DIRECTORY] if path else []
    )
    python_path = os.pathsep.join([STARTUP_DIRECTORY, *others])
    return {"PYTHONPATH": python_path, PREFIX_VARIABLE: sys.prefix, **settings}


def freezing_hooks() -> list[str]:
    """The folders in which PyInstaller finds what to bundle for Sampan."""
    return [os.path.join(os.path.dirname(STARTUP_DIRECTORY), "freezing")]

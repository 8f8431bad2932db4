"""`sampan run -m paddle.distributed.launch`: Paddle's launcher, as a call of `mpiexec`."""

import importlib.util
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import click

import sampan_launcher
from sampan.runtime import world


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--nproc_per_node", type=click.IntRange(1), default=1, help="Ranks on each machine.")
@click.option("--ips", help="The machines, separated by commas. Start on one of them only.")
@click.option(
    "--log_dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write each rank's output to workerlog.RANK here, and its errors to the terminal.",
)
@click.argument("script", type=click.Path(exists=True))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def launch(
    nproc_per_node: int,
    ips: str | None,
    log_dir: Path | None,
    script: str,
    arguments: tuple[str, ...],
) -> None:
    """Run SCRIPT as each rank of a job, and exit with an error if any of them fails."""
    if nproc_per_node == 1 and not ips and not log_dir:
        return sampan_launcher.run([script, *arguments])
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    mpiexec = shutil.which("mpiexec", path=folders)
    if mpiexec is None or importlib.util.find_spec("mpi4py") is None:
        raise click.ClickException("this needs MPI: pip install 'sampan[mpi]'")
    if ":" in arguments:
        raise click.UsageError("mpiexec cannot pass on an argument that is a lone colon")
    if (declared := world.paddle_place()) and declared.size > 1:
        raise click.UsageError(
            f"{world.PADDLE_SIZE} is {declared.size}, but the ranks started here cannot join "
            "others: unset it, and name all machines with --ips on one of them"
        )
    size, options = nproc_per_node * (len(ips.split(",")) if ips else 1), []
    if ips:
        options += ["-hosts", ips, "-ppn", str(nproc_per_node)]
    if log_dir:
        log_dir.mkdir(parents=True, exist_ok=True)
        options += ["-outfile-pattern", str(log_dir / "workerlog.%r")]
    for rank in range(size):
        # Programs read these to learn their place, as Paddle's launcher sets them.
        variables = {
            world.PADDLE_RANK: rank,
            world.PADDLE_SIZE: size,
            "PADDLE_GLOBAL_RANK": rank,
            "PADDLE_GLOBAL_SIZE": size,
            "PADDLE_RANK_IN_NODE": rank % nproc_per_node,
            "PADDLE_LOCAL_RANK": rank % nproc_per_node,
            "PADDLE_LOCAL_SIZE": nproc_per_node,
        }
        options += [":", "-n", "1"] if rank else ["-n", "1"]
        for name, value in variables.items():
            options += ["-env", name, str(value)]
        options += [sys.executable, "-m", "sampan", "run", script, *arguments]
    os.execv(mpiexec, [mpiexec, *options])


if __name__ == "__main__":
    launch(prog_name="sampan run -m paddle.distributed.launch")

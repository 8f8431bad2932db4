"""Jobs of two ranks on this machine."""

import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("mpi4py")

RUN = [sys.executable, "-m", "sampan", "run"]
MPIEXEC = [Path(sys.executable).with_name("mpiexec"), "-n", "2"]


def job(*command):
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            errors = process.communicate(timeout=25)[1]
        finally:
            # Unlike a kill, this lets mpiexec end its ranks.
            process.terminate()
    return process.returncode, errors


def test_two_ranks_communicate_and_train_like_one_process(tmp_path):
    launch = ["-m", "paddle.distributed.launch", "--nproc_per_node=2", "--log_dir", tmp_path]
    status, errors = job(*RUN, *launch, Path(__file__).with_name("ranks.py"))
    assert status == 0, errors
    for rank in range(2):
        assert (tmp_path / f"workerlog.{rank}").read_text().split()[-1] == "accumulation"


@pytest.mark.parametrize(
    ("start", "death", "others", "message"),
    [
        ("dist.barrier()", "1 / 0", "time.sleep(100)", "ZeroDivisionError"),
        ("dist.barrier()", "sys.exit()", "dist.barrier()", "rank 1 has exited"),
        ("dist.barrier()", "sys.exit()", "dist.recv(paddle.ones([1]), 1)", "rank 1 has exited"),
        ("dist.barrier()", "os.kill(os.getpid(), 9)", "dist.barrier()", "rank 1 failed"),
        ("", "sys.exit(3)", "dist.barrier()", "rank 1 failed with status 3"),
    ],
)
def test_a_rank_that_dies_ends_the_job(start, death, others, message):
    script = f"import os, sys, time, paddle, paddle.distributed as dist\n{start}\n"
    status, errors = job(*MPIEXEC, *RUN, "-c", f"{script}{death} if dist.get_rank() else {others}")
    assert status != 0 and message in errors

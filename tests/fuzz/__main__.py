"""Compares compiled with eager code on generated programs, and prints a test for each failure."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import os
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path

import click

from fuzz.cases import COMPILING, ENGINES, Case
from fuzz.judging import Verdict
from fuzz.shrinking import shrink
from fuzz.workers import Worker
from sampan.runtime.processors import thread_count

# Once this many failures have shrunk to one group, others that fit it join it as they are.
CONFIRMED = 3


@dataclasses.dataclass
class Group:
    """Failures of one outcome and setting, whose smallest programs use the same words."""

    outcome: str
    setting: str
    words: frozenset
    seeds: list = dataclasses.field(default_factory=list)

    def __str__(self):
        seeds = ", ".join(map(str, self.seeds[:8])) + ", ..." * (len(self.seeds) > 8)
        words = " ".join(sorted(self.words))
        return f"{len(self.seeds):7} {self.outcome} ({self.setting}) [{words}]: seeds {seeds}"


def _setting(case):
    return case.engine if case.route in COMPILING else case.route


class Run:
    """Shares the seeds out between workers, and collects what they find."""

    def __init__(self, seeds, engines, folder):
        self._seeds, self._engines, self._folder = iter(seeds), engines, folder
        self._lock, self.stopped = threading.Lock(), False
        self.outcomes, self.agreed = collections.Counter(), collections.Counter()
        self.groups = {}

    def work(self):
        with contextlib.closing(Worker()) as worker:
            while not self.stopped and (seed := next(self._seeds, None)) is not None:
                case = worker.draw(seed, self._engines)
                if isinstance(case, Verdict):
                    case, verdict = Case("", (), seed=seed), case._replace(details="while drawing")
                elif (verdict := worker.judge(case)).failed and not self._join_known(case, verdict):
                    case, verdict = self._shrunk(worker, case, verdict)
                elif verdict.failed:
                    case = None
                self._note(case, verdict)

    def _shrunk(self, worker, case, verdict):
        verdicts = {case: verdict}

        def fails(smaller):
            if self.stopped or verdict.outcome == "hangs":
                return False
            verdicts[smaller] = worker.judge(smaller)
            return verdicts[smaller].outcome == verdict.outcome

        case = shrink(case, fails)
        return case, verdicts[case]

    def _join_known(self, case, verdict):
        with self._lock:
            for group in self.groups.values():
                alike = (group.outcome, group.setting) == (verdict.outcome, _setting(case))
                if alike and len(group.seeds) >= CONFIRMED and set() < group.words <= case.words():
                    group.seeds.append(case.seed)
                    return True
        return False

    def _note(self, case, verdict):
        with self._lock:
            self.outcomes["FAILED" if verdict.failed else verdict.outcome] += 1
            if verdict.outcome == "agreed":
                self.agreed[case.route + f" on {case.engine}" * (case.route != "onnx")] += 1
            elif verdict.failed and case is not None:
                key = verdict.outcome, _setting(case), case.words()
                if key not in self.groups:
                    self.groups[key] = Group(*key)
                    self._show(case, verdict)
                self.groups[key].seeds.append(case.seed)
            if self.outcomes.total() % 1000 == 0:
                progress = f"{self.outcomes.total()} programs, {self.outcomes['FAILED']} failed"
                click.echo(progress, err=True)

    def _show(self, case, verdict):
        lines = [verdict.outcome, *verdict.details.splitlines()[:24]]
        text = "".join(f"# {line}\n" for line in lines) + case.as_test()
        click.echo(text)
        if self._folder is not None:
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / f"test_seed_{case.seed}.py").write_text(text, encoding="utf-8")


@click.command(help=__doc__)
@click.option("--count", type=click.IntRange(1), default=2000, help="How many programs to run.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The seed of the first program.")
@click.option(
    "--engine",
    "engines",
    type=click.Choice(ENGINES),
    multiple=True,
    default=ENGINES,
    help="Draw only from the engines that are named.",
)
@click.option("--jobs", type=click.IntRange(1), help="How many processes. By default, one a core.")
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder to write each printed test to.",
)
def main(count, seed, engines, jobs, output):
    jobs, began = min(jobs or thread_count(None), count), time.monotonic()
    # Programs have many kernels in common, which the workers compile once between them.
    cache = click.get_current_context().with_resource(tempfile.TemporaryDirectory())
    os.environ.update(SAMPAN_CACHE_DIR=cache, SAMPAN_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    # Shrinking tries nonsense too, such as `1[0]`.
    warnings.simplefilter("ignore", SyntaxWarning)
    run = Run(range(seed, seed + count), engines, output)
    with concurrent.futures.ThreadPoolExecutor(jobs) as pool:
        try:
            for future in [pool.submit(run.work) for _ in range(jobs)]:
                future.result()
        except KeyboardInterrupt:
            click.echo("Stopping.", err=True)
        finally:
            run.stopped = True
    click.echo(f"{run.outcomes.total()} programs in {time.monotonic() - began:.0f} s")
    for title, counts in (("Outcomes", run.outcomes), ("Agreed", run.agreed)):
        click.echo("\n".join([f"{title}:", *(f"{n:7} {name}" for name, n in counts.most_common())]))
    groups = sorted(run.groups.values(), key=lambda group: -len(group.seeds))
    click.echo("\n".join([f"{len(groups)} groups of failures", *map(str, groups)]))
    sys.exit(bool(groups) or run.outcomes.total() < count)


if __name__ == "__main__":
    main()

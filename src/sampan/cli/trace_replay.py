"""`sampan trace replay`: run the calls of a trace and report on each as it ends."""

import json
import math
import sys
from collections import Counter
from dataclasses import asdict
from typing import Any, TextIO

import click

from sampan.api_tracer.catalog import names_class
from sampan.api_tracer.remote import WorkerStartError
from sampan.api_tracer.replay import GOOD_STATUSES, STATUSES, Outcome, Replayer
from sampan.cli.trace_file import (
    CannotRunError,
    TraceReader,
    file_argument,
    json_option,
    printable,
)

SLOWEST_SHOWN = 5


class Tally:
    """Running totals of outcomes."""

    def __init__(self) -> None:
        self.statuses = dict.fromkeys(STATUSES, 0)
        self.constructors = 0
        self.checks: Counter[str] = Counter()
        self.log_ratios = {"eager": 0.0, "compiled": 0.0}
        self.timed: Counter[str] = Counter()
        self.seconds_by_api: dict[str, list[float]] = {}  # bounded: only Sampan's APIs are timed

    def add(self, api: str, outcome: Outcome) -> None:
        self.statuses[outcome.status] += 1
        self.constructors += names_class(api)
        self.checks.update(outcome.checked)
        seconds = outcome.seconds
        if not (seconds.get("paddle") and seconds.get("eager")):
            return
        for mode in self.log_ratios.keys() & seconds.keys():
            self.log_ratios[mode] += math.log(seconds[mode] / seconds["paddle"])
            self.timed[mode] += 1
        totals = self.seconds_by_api.setdefault(api, [0.0, 0.0])
        totals[0] += seconds["eager"]
        totals[1] += seconds["paddle"]

    def as_json(self) -> dict[str, Any]:
        ratios = {mode: math.exp(self.log_ratios[mode] / n) for mode, n in self.timed.items()}
        return {"statuses": self.statuses, "checked": self.checks, "time_over_paddle": ratios}

    def show(self, paddle_version: str | None) -> None:
        if self.constructors:
            print(f"Skipped {self.constructors:,} constructors, which only `check` looks at.")
        if self.checks:
            print("Checks that held: " + ", ".join(f"{k} {n:,}" for k, n in self.checks.items()))
        for mode, ratio in sorted(self.as_json()["time_over_paddle"].items(), reverse=True):
            print(f"Time, {mode}: {ratio:.2f}x that of Paddle {paddle_version} (geometric mean)")
        behind = sorted(self.seconds_by_api.items(), key=lambda item: item[1][1] - item[1][0])
        for api, (ours, theirs) in behind[:SLOWEST_SHOWN]:
            if ours > theirs:
                print(f"  slower eager: {api}, {ours * 1e3:.3f} ms against {theirs * 1e3:.3f} ms")


@click.command()
@file_argument
@click.option("--against", metavar="PYTHON", help="Compare with the Paddle of this interpreter.")
@click.option("--eager-only", is_flag=True, help="Do not compile the calls.")
@click.option(
    "--seed",
    default=0,
    show_default=True,
    type=click.IntRange(0, 2**31 - 1),
    help="The seed of the inputs.",
)
@click.option(
    "--max-elements",
    default=10_000_000,
    show_default=True,
    type=click.IntRange(1, 10**12),
    help="Skip calls with a larger tensor.",
)
@click.option(
    "--timeout",
    default=60,
    show_default=True,
    type=click.IntRange(1, 10**6),
    help="Seconds after which a call has failed.",
)
@json_option
def replay(
    file: TextIO,
    against: str | None,
    eager_only: bool,
    seed: int,
    max_elements: int,
    timeout: int,
    as_json: bool,
) -> None:
    """Run each call of a trace on seeded inputs, eager and compiled.

    With --against, also compare values, gradients and time with real Paddle.
    """
    reader, tally = TraceReader(file, "Replaying"), Tally()
    try:
        with Replayer(
            against=against,
            seed=seed,
            max_elements=max_elements,
            timeout=timeout,
            compiled=not eager_only,
        ) as replayer:
            for line in reader:
                outcome = replayer.replay(line)
                tally.add(line.call.api, outcome)
                if as_json:  # written as it comes, to keep memory flat
                    row = {"line": line.number, "api": line.call.api, **asdict(outcome)}
                    print('{"results": [\n' if reader.calls == 1 else ",", json.dumps(row))
                elif outcome.status != "passed" and not names_class(line.call.api):
                    where = f"line {line.number}: {line.call.api}"
                    print(printable(f"{where}: {outcome.status}: {outcome.reason}"))
    except WorkerStartError as error:
        raise CannotRunError(printable(str(error))) from None

    version = replayer.paddle.version if replayer.paddle else None
    if as_json:
        summary = {**reader.as_json(), **tally.as_json(), "paddle_version": version}
        print("]," if reader.calls else '{"results": [],', json.dumps(summary).removeprefix("{"))
    else:
        tally.show(version)
        counts = ", ".join(f"{n:,} {status}" for status, n in tally.statuses.items() if n)
        print(f"{reader.calls:,} calls: {counts or 'none ran'}.{reader.bad_lines_note()}")
    good = sum(tally.statuses[status] for status in GOOD_STATUSES)
    sys.exit(0 if good == reader.calls and not reader.bad_count else 1)

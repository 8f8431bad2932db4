"""Measures one row of a table: checks the results, picks each best setting, then takes turns."""

import contextlib
import statistics
from typing import NamedTuple

import numpy as np
from contenders import Contender, Failure

TRIAL_SECONDS, TURN_SECONDS, TURNS, COLD_TURNS = 0.1, 0.2, 5, 2
# Of the largest element of a result.
TOLERANCE = 2e-3


class Column(NamedTuple):
    side: str
    way: str


class Row(NamedTuple):
    title: str
    case: str
    arguments: tuple = ()
    # A "warm" call; or in new processes the "import", the "first" `calls`, all from the "start"
    # to the end of those, or the peak "memory".
    measure: str = "warm"
    calls: int = 2


class Figure(NamedTuple):
    value: float
    setting: str


class Bench:
    """Holds the warm processes. `settings` lists those to try for each side."""

    def __init__(self, settings, folder):
        self._settings, self._folder = settings, folder
        self._results = str(folder / "results.npy")
        self._warm = {}
        self._expected = None

    def close(self):
        for contender in self._warm.values():
            contender.close()

    def call(self, module, function, *arguments):
        """Return what a function of these benchmarks gives in Sampan's process."""
        return self._process(self._settings["sampan"][0]).ask("call", module, function, *arguments)

    def _process(self, setting):
        if setting not in self._warm or not self._warm[setting].alive:
            self._warm[setting] = Contender(setting, self._folder)
        return self._warm[setting]

    def measure(self, row, columns):
        """Return a Figure or a Failure for each column."""
        self._expected, found, chosen = None, {}, {}
        settings = dict(self._settings)
        if row.measure != "warm":
            settings["paddle"] = [setting for setting in settings["paddle"] if setting.mkl_override]
        if any(column.side in ("torch", "jax") for column in columns):
            self.call("cases", "export", *row.arguments)
        # Paddle goes first, since its results are the ones to agree with.
        for column in sorted(columns, key=lambda column: (column.side != "paddle", column)):
            try:
                trials = {s: self._trial(row, column.way, s) for s in settings[column.side]}
            except Failure as failure:
                found[column] = failure
                continue
            # The settings that lose a side's first way are not tried on its others.
            settings[column.side] = sorted(trials, key=trials.get)[:2]
            chosen[column] = {s: [trials[s]] for s in settings[column.side]}
            best = min(trials.values())
            chosen[column] = {s: v for s, v in chosen[column].items() if v[0] < 1.15 * best}
        for _ in range(TURNS if row.measure == "warm" else COLD_TURNS - 1):
            for column, candidates in chosen.items():
                for setting, samples in candidates.items():
                    samples.append(self._turn(row, column.way, setting))
        middle = statistics.median if row.measure == "warm" else min
        for column, candidates in chosen.items():
            found[column] = min(Figure(middle(v), str(s)) for s, v in candidates.items())
        for contender in self._warm.values():
            if contender.alive:
                contender.ask("forget")
        return found

    def _trial(self, row, way, setting):
        if row.measure != "warm":
            return self._turn(row, way, setting)
        self._prepare(self._process(setting), row, way)
        return self._warm[setting].ask("time", way, TRIAL_SECONDS)

    def _turn(self, row, way, setting):
        if row.measure == "warm":
            return self._warm[setting].ask("time", way, TURN_SECONDS)
        with contextlib.closing(Contender(setting, self._folder)) as contender:
            if row.measure == "import":
                return contender.import_seconds
            return self._prepare(contender, row, way)[row.measure]

    def _prepare(self, contender, row, way):
        cost = contender.ask("prepare", row.case, way, row.arguments, row.calls, self._results)
        results = np.load(self._results)
        self._expected = expected = results if self._expected is None else self._expected
        if results.shape != expected.shape:
            raise Failure(f"the results have the shape {results.shape}, not {expected.shape}")
        error = np.abs(results - expected).max() / np.abs(expected).max()
        if not error <= TOLERANCE:
            raise Failure(f"the results differ from the first contender's by {error:.1e}")
        return cost

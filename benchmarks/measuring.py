"""Measures one row of a table: checks the results, picks each best setting, then takes turns."""

import contextlib
import functools
import statistics
import time
from typing import NamedTuple

import numpy as np
from contenders import Contender, Failure
from worker import SAVED

TRIAL_SECONDS, TURN_SECONDS = 0.1, 0.15
# The turns that follow the trial, for each kind of figure, and what is made of all the samples.
TURNS = {"warm": 4, "changing": 15, "memory": 0, "disk": 0, "import": 2, "first": 1, "start": 1}
SUMMARIES = {"warm": statistics.median, "changing": statistics.fmean}
# After two turns, no other begins once a row's turns have taken this long.
ROW_SECONDS = 8
# Sampan's eager ops get their machine code only once they have been called a few times.
EAGER_WARM_UP = 8
# A saved model that takes longer than this on all cores is not tried on one.
SMALL_SECONDS = 0.01
# Of the largest element of a result.
TOLERANCE = 2e-3


class Column(NamedTuple):
    side: str
    way: str
    # The way to take where that one fails.
    otherwise: str = ""


class Row(NamedTuple):
    title: str
    case: str
    arguments: tuple = ()
    # A "warm" call, or the mean of calls with "changing" sizes; the size on "disk"; or in new
    # processes the "import", the "first" `calls`, all from the "start" to the end of those, or
    # the peak "memory".
    measure: str = "warm"
    calls: int = 2
    # The model whose exported files it needs, and the columns that it leaves empty.
    export: str = ""
    without: tuple = ()


class Figure(NamedTuple):
    value: float
    setting: str


class Bench:
    """Holds the warm processes. `settings` lists those to try for each side."""

    def __init__(self, settings, place):
        self.settings, self._place = dict(settings), place
        self._results = str(place.scratch / "results.npy")
        self._warm = {}
        self._expected = None

    def close(self):
        for contender in self._warm.values():
            contender.close()

    def call(self, module, function, *arguments):
        """Return what a function of these benchmarks gives in Sampan's process."""
        return self._process(self.settings["sampan"][0]).ask("call", module, function, *arguments)

    @functools.cached_property
    def matmul_limit(self):
        return self.call("arithmetic", "matmul_limit")

    def settle_mkl(self):
        """Time a large product on Paddle with and without the MKL override, and keep the faster."""
        row, settings = Row("", "product", ("matmul",)), self.settings["paddle"]
        tried = [settings[0]._replace(mkl_override=override) for override in (True, False)]
        winner, loser = sorted(tried, key=lambda setting: self._trial(row, "eager", setting))
        self._warm.pop(loser).close()
        self.settings["paddle"] = [s._replace(mkl_override=winner.mkl_override) for s in settings]

    def _process(self, setting):
        if setting not in self._warm or not self._warm[setting].alive:
            self._warm[setting] = Contender(setting._replace(cached=True), self._place)
        return self._warm[setting]

    def measure(self, row, columns):
        """Return a Figure or a Failure for each column."""
        self._expected, found, chosen = None, {}, {}
        settings = dict(self.settings)
        restated = any(column.side in ("torch", "jax") for column in columns)
        if restated and row.case in ("infer", "train", "epoch"):
            self.call("cases", "export", *row.arguments)
        # Paddle goes first, since its results are the ones to agree with.
        for column in sorted(columns, key=lambda column: (column.side != "paddle", column)):
            tried = (self.settings if column.way in SAVED else settings)[column.side]
            for way in filter(None, (column.way, column.otherwise)):
                try:
                    chosen[column] = way, self._winners(row, way, tried)
                except Failure as failure:
                    found[column] = failure
                else:
                    # The settings that lose a side's first way are not tried on its others.
                    settings[column.side] = list(chosen[column][1])
                    break
        began = time.perf_counter()
        for turn in range(TURNS[row.measure]):
            if turn >= 2 and time.perf_counter() - began > ROW_SECONDS:
                break
            for column, (way, candidates) in list(chosen.items()):
                try:
                    for setting, samples in candidates.items():
                        samples.append(self._turn(row, way, setting))
                except Failure as failure:
                    found[column] = failure
                    del chosen[column]
        summary = SUMMARIES.get(row.measure, min)
        for column, (way, candidates) in chosen.items():
            note = "" if way == column.way else f", {way}"
            found[column] = min(Figure(summary(v), f"{s}{note}") for s, v in candidates.items())
        for contender in self._warm.values():
            if contender.alive:
                contender.ask("forget")
        return found

    def _winners(self, row, way, settings):
        """Return the settings that come near the best in a trial, each with its first sample."""
        first, *others = settings
        trials = {first: self._trial(row, way, first)}
        if row.measure == "warm" and not (way in SAVED and trials[first] > SMALL_SECONDS):
            trials |= {setting: self._trial(row, way, setting) for setting in others}
        best = min(trials.values())
        return {setting: [value] for setting, value in trials.items() if value < 1.1 * best}

    def _trial(self, row, way, setting):
        if row.measure in SUMMARIES:
            self._prepare(self._process(setting), row, way)
            if (setting.side, way) == ("sampan", "eager"):
                self._warm[setting].ask("repeat", way, EAGER_WARM_UP)
        elif setting.cached:
            self._turn(row, way, setting)  # to fill the cache
        return self._turn(row, way, setting, TRIAL_SECONDS)

    def _turn(self, row, way, setting, seconds=TURN_SECONDS):
        if row.measure in SUMMARIES:
            # One call a turn gives every contender the same sizes.
            return self._warm[setting].ask("time", way, seconds if row.measure == "warm" else 0)
        if row.measure == "disk":
            return self._process(setting).ask("call", "footprint", "megabytes", setting.side)
        with contextlib.closing(Contender(setting, self._place)) as contender:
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

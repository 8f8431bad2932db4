"""The cost and the throughput of steps, which a profiler measures whether or not it records."""

import dataclasses
import math

# The first steps fill caches and compile, so the summary leaves them out.
_WARM_UP = 10


@dataclasses.dataclass
class _Spread:
    count: int = 0
    total: float = 0
    most: float = 0
    least: float = math.inf

    def add(self, value: float) -> None:
        self.count, self.total = self.count + 1, self.total + value
        self.most, self.least = max(self.most, value), min(self.least, value)

    @property
    def mean(self) -> float:
        return self.total / self.count


class _Costs:
    def __init__(self) -> None:
        self.reader, self.batch, self.speed = _Spread(), _Spread(), _Spread()
        self.samples = 0

    def add(self, seconds: float, waited: float | None, samples: int) -> None:
        self.batch.add(seconds)
        self.speed.add(samples / seconds)
        self.samples += samples
        if waited is not None:
            self.reader.add(waited)

    @property
    def throughput(self) -> float:
        return self.samples / self.batch.total


class StepTimer:
    """Keeps sums, so that it can run through a training of any length."""

    def __init__(self) -> None:
        self._recent, self._settled = _Costs(), _Costs()
        self._steps, self._unit, self._counts_samples = 0, "samples", False

    def add(self, seconds: float, waited: float | None, samples: int | None) -> None:
        """Count a step, of which `waited` seconds went to a DataLoader."""
        self._steps, self._counts_samples = self._steps + 1, samples is not None
        for costs in (self._recent, self._settled) if self._steps > _WARM_UP else (self._recent,):
            costs.add(max(seconds, 1e-9), waited, 1 if samples is None else int(samples))

    @property
    def _rate(self) -> str:
        return f"{self._unit if self._counts_samples else 'steps'}/s"

    def recent(self, unit: str | None) -> str:
        """Describe the steps since the last call, in the words that log parsers look for."""
        costs, self._recent, self._unit = self._recent, _Costs(), unit or "samples"
        if not costs.batch.count:
            return ""
        reader = f" reader_cost: {costs.reader.mean:.5f} s" if costs.reader.count else ""
        speed = f"ips: {costs.throughput:.3f} {self._rate}"
        return f"{reader} batch_cost: {costs.batch.mean:.5f} s {speed}"

    def summary(self) -> str:
        """Describe all steps after the warm-up, if there were any."""
        costs = self._settled
        if not costs.batch.count:
            return ""
        lines = ["Perf Summary".center(100, "=")]
        if costs.reader.count:
            lines.append(f"Reader Ratio: {costs.reader.total / costs.batch.total:.3%}")
        lines.append(f"Time Unit: s, IPS Unit: {self._rate}")
        rows = [["", "avg", "max", "min"]]
        spreads = {"reader_cost": costs.reader, "batch_cost": costs.batch, "ips": costs.speed}
        for name, spread in spreads.items():
            if spread.count:
                mean = costs.throughput if name == "ips" else spread.mean
                rows.append([name, *(f"{x:.5f}" for x in (mean, spread.most, spread.least))])
        return "\n".join(lines + [f"|{'|'.join(cell.center(17) for cell in row)}|" for row in rows])

"""The native side of the thread pool: a run takes idle workers, and shares each launch with them.

Each thread has a share of a launch's tiles, the same part of the rows from one launch to the next,
so that what it wrote is in its cache. When that is done it helps with the others' shares, so a
thread that is asleep or descheduled holds nobody up.

A share is one word: its next tile in the low half, and its end in the high half. A thread may look
at a launch only after it has drawn a valid tile, which keeps that launch from ending. All else
that workers touch is in the pool's table, so a late one never reads memory that has been freed.
"""

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import I64, Expr, Kernel
from sampan.compiler.backends.native.running.registers import REGISTER, Stop, declare_registers

# Words that different threads write lie this many bytes apart.
LINE = 128
# The table's first line. The three functions are C's, and need no GIL.
POOL = ("size", "limit", "stride", "closed", "run_tile", "yield", "sleep", "wake")
# Each worker's first line. `owner` is the job that it has been taken for, or 0.
WORKER = ("owner", "job", "rank", "asleep", "lock")
# After that each worker has room for a job, which the run that takes this worker first uses: a
# line of these, one for the count of finished tiles, and for each thread one with its share and
# its worker.
_JOB = ("record", "members", "failed")
_DONE, _SHARES = LINE, 2 * LINE
_HALF = (1 << 32) - 1

# A waiting thread spins for some microseconds, then yields its processor this often, then sleeps.
_SPINS, _YIELDS, _YIELDS_IN_A_RUN = 1000, 1500, 4000


def stride_for(limit: int) -> int:
    """Return the bytes that each of up to `limit` workers has in the table."""
    return LINE + _SHARES + LINE * (limit + 1)


def _at(base: Expr, fields: tuple[str, ...], name: str) -> Expr:
    return base + 8 * fields.index(name)  # type: ignore[no-any-return]


def _read(k: Kernel, base: Expr, fields: tuple[str, ...], name: str) -> Expr:
    return k.atomic("load", _at(base, fields, name))


def _share(job: Expr, rank: Expr) -> Expr:
    return job + _SHARES + rank * LINE  # type: ignore[no-any-return]


def _has_tiles(share: Expr) -> Expr:
    return (share & _HALF) < (share >> 32)  # type: ignore[no-any-return]


def _work(k: Kernel, pool: Expr, job: Expr, rank: Expr) -> None:
    members, finished = _read(k, job, _JOB, "members").at_least(1), k.variable(0)
    with k.loop(0, members) as turn:
        share = _share(job, (rank + turn) % members)
        with k.forever():
            with k.when(~_has_tiles(k.atomic("load", share))):
                k.leave()
            drawn = k.atomic("add", share, 1)
            with k.when(_has_tiles(drawn)):
                status = k.call(_read(k, pool, POOL, "run_tile"), job, drawn & _HALF, k.scratch)
                with k.when(status.differs(0)):
                    k.atomic("store", _at(job, _JOB, "failed"), 1)
                finished.value += 1
    with k.when(finished.value > 0):
        k.atomic("add", job + _DONE, finished.value)


def _wait(k: Kernel, pool: Expr, turns: Expr) -> None:
    with k.when(turns < _SPINS):
        k.pause()
    with k.otherwise():
        k.call(_read(k, pool, POOL, "yield"))


def _release(k: Kernel, job: Expr) -> None:
    # The first worker goes last, since the job is in its keeping.
    members = _read(k, job, _JOB, "members")
    with k.loop(1, members) as turn:
        worker = k.load(I64, _share(job, members - turn) + 8)
        k.atomic("store", _at(worker, WORKER, "owner"), 0)
    k.store(k.literal(0), k["registers"] + 8 * REGISTER["job"])


def _recruit(k: Kernel, pool: Expr) -> Expr:
    job, members, size = k.variable(0), k.variable(1), _read(k, pool, POOL, "size")
    with k.loop(0, size) as number:
        worker = pool + LINE + number * _read(k, pool, POOL, "stride")
        own = job.value.equals(0).where(worker + LINE, job.value)
        owner = _at(worker, WORKER, "owner")
        with (
            k.when((members.value < k["threads"]) & k.atomic("load", owner).equals(0)),
            k.when(k.atomic("cmpxchg", owner, 0, own).equals(0)),
        ):
            k.atomic("store", _at(worker, WORKER, "job"), own)
            k.atomic("store", _at(worker, WORKER, "rank"), members.value)
            k.store(worker, _share(own, members.value) + 8)
            job.value = own
            members.value += 1
            k.atomic("store", _at(own, _JOB, "members"), members.value)
    k.store(job.value, k["registers"] + 8 * REGISTER["job"])
    with k.when((members.value < k["threads"]) & (size < _read(k, pool, POOL, "limit"))):
        k.finish(Stop.NEEDS_THREADS)
    return job.value


@generator
def team(k: Kernel) -> None:
    """Run the `k.item` tiles of a launch with the workers that are free; with 0, let them go."""
    declare_registers(k)
    pool, tiles, held = k["pool"], k.item, k.variable(k["job"])
    with k.when(tiles.equals(0)):
        _release(k, held.value)
        k.finish(Stop.DONE)
    with k.when(held.value.equals(0)):
        held.value = _recruit(k, pool)
    job = held.value
    with k.when(job.equals(0)):
        with k.loop(0, tiles) as number:
            k.fail_if(k.call(k["run_tile"], k["registers"], number, k.scratch).differs(0))
        k.finish(Stop.DONE)
    members = _read(k, job, _JOB, "members")
    k.store(k["record"], _at(job, _JOB, "record"))
    k.atomic("store", _at(job, _JOB, "failed"), 0)
    k.atomic("store", job + _DONE, 0)
    with k.loop(0, members) as rank:
        first, end = ((tiles * (rank + n) + members - 1) // members for n in (0, 1))
        k.atomic("xchg", _share(job, rank), first | end << 32)
    with k.loop(1, members) as rank:
        worker = k.load(I64, _share(job, rank) + 8)
        asleep = _at(worker, WORKER, "asleep")
        with (
            k.when(k.atomic("load", asleep).differs(0)),
            k.when(k.atomic("xchg", asleep, 0).differs(0)),
        ):
            k.call(_read(k, pool, POOL, "wake"), _read(k, worker, WORKER, "lock"))
    _work(k, pool, job, k.literal(0))
    turns = k.variable(0)
    with k.forever():
        with k.when(k.atomic("load", job + _DONE).equals(tiles)):
            k.finish(_read(k, job, _JOB, "failed"))
        _wait(k, pool, turns.value)
        turns.value += 1


@generator
def serve(k: Kernel) -> None:
    """Be the worker at `k.item` of the pool `k["pool"]`, until that is closed."""
    pool, worker, turns = k["pool"], k.item, k.variable(0)
    asleep = _at(worker, WORKER, "asleep")

    def look() -> tuple[Expr, Expr, Expr, Expr]:
        job, rank = (_read(k, worker, WORKER, name) for name in ("job", "rank"))
        wanted = _has_tiles(k.atomic("load", _share(job, rank)))
        return job, rank, wanted, _read(k, pool, POOL, "closed").differs(0)

    with k.forever():
        job, rank, wanted, closed = look()
        with k.when(closed):
            k.leave()
        with k.when(wanted):
            _work(k, pool, job, rank)
            turns.value = 0
        with k.otherwise():
            _wait(k, pool, turns.value)
            turns.value += 1
            idle = _read(k, worker, WORKER, "owner").equals(0)
            with k.when(turns.value > idle.where(_YIELDS, _YIELDS_IN_A_RUN) + _SPINS):
                k.atomic("xchg", asleep, 1)
                _, _, wanted, closed = look()
                # Whoever clears the flag first decides: another thread that does so wakes this one.
                sleeps = k.variable(k.literal(1))
                with k.when(wanted | closed):
                    sleeps.value = 1 - k.atomic("xchg", asleep, 0)
                with k.when(sleeps.value.differs(0)):
                    k.call(_read(k, pool, POOL, "sleep"), _read(k, worker, WORKER, "lock"), 1)
                turns.value = 0


@generator
def close(k: Kernel) -> None:
    """Make the workers of the pool `k["pool"]` return."""
    pool = k["pool"]
    k.atomic("xchg", _at(pool, POOL, "closed"), 1)
    with k.loop(0, _read(k, pool, POOL, "size")) as number:
        worker = pool + LINE + number * _read(k, pool, POOL, "stride")
        with k.when(k.atomic("xchg", _at(worker, WORKER, "asleep"), 0).differs(0)):
            k.call(_read(k, pool, POOL, "wake"), _read(k, worker, WORKER, "lock"))

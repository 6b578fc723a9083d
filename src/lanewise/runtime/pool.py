"""The thread pool, in LLVM IR: its workers never touch Python, and start in under a microsecond.

A step's work is dealt out in equal parts, and each thread takes chunks from its own part and then
from the others'. The caller works too, so a worker that is late or asleep delays nothing.

Only the caller can run Python's signal handlers. It does so between rounds, while it waits for the
others, and when an unbounded loop asks. If one raises, it marks the job, and such loops return.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from lanewise.codegen.builder import Function, Module, Register
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.interrupts import POLL
from lanewise.runtime.system import leave_cpu, note_cpu
from lanewise.runtime.words import Words, counted, each

MAX_THREADS = 256
_LINE = 16
"""The words in a pair of cache lines. Words that different threads write are this far apart."""

# All in nanoseconds of estimated work.
_WORK_PER_THREAD = 4_000
_WORK_PER_CHUNK = 2_000
_WORK_PER_WAKE = 150_000
"""A system call to wake a worker is paid for by this much work, in one step or in several."""
_WORK_WITH_GIL = 5_000
_WORK_PER_ROUND = 10_000_000
"""Signals are checked between rounds, when no worker is running."""

_MAX_CHUNKS_PER_THREAD = 32
_SPINS_BEFORE_SLEEP = 4_000
_SPINS_PER_SIGNAL_CHECK = 200_000


class Step(NamedTuple):
    """A compiled loop and its table. Any ranges of its `units` may run side by side."""

    function: int
    table: Words
    units: int
    grain: int
    """Ranges start at multiples of this."""
    first_scalar: int
    nanoseconds: int
    """A rough estimate of the whole, on one thread."""


def executable(steps: Sequence[Step], keep: Any) -> Words:
    """The table that `run` takes. The steps run in order."""
    return _executable(
        [(*step[:-1], step.nanoseconds * 1000) for step in steps if step.units], keep
    )


def per_unit(whole: Words) -> Words | None:
    """An executable of one step, cut down to one unit, for `run` to scale up again."""
    _, *steps = whole.items[1].items
    if len(steps) != 1:
        return None
    function, table, units, grain, first_scalar, picoseconds = steps[0].items
    return _executable([(function, table, 1, grain, first_scalar, picoseconds // units)], whole)


def _executable(steps: Sequence[tuple[Any, ...]], keep: Any) -> Words:
    return Words([sum(step[-1] for step in steps), counted(list(map(Words, steps)))], keep)


_STEP = {name: i for i, name in enumerate((*Step._fields[:-1], "picoseconds"))}


class Shared(IntEnum):
    """The words of the pool's state. From `BUSY` on, zeros are a pool with no workers."""

    THREADS = 0
    REPLAY_PAUSES = 1
    JOB_KEY = 2
    """A `Py_tss_t`, for the address of the job that a thread is in, plus 1 in the caller."""
    BUSY = _LINE
    UNPAID_WORK = _LINE + 1
    EPOCH = 2 * _LINE
    JOB = 2 * _LINE + 1
    INSIDE = 2 * _LINE + 2
    WAKER_CPU = 2 * _LINE + 3
    WORKERS = 3 * _LINE
    END = WORKERS + 2 * MAX_THREADS


class _Job(IntEnum):
    STEP, ADDRESSES, SCALARS, CHUNK, THREADS, TICKETS = range(6)
    TEAM_INSIDE, THREAD_STATE, IS_STOPPED = range(6, 9)
    PARTS = _LINE  # Each thread's cursor and limit.


_UNBORN, _ASLEEP, _AWAKE = range(3)


def define_pool(module: Module, target: Target) -> None:
    """Define `run(executable, addresses, scalars, team, scale)`, which gives -1 on a signal.

    `team` is null, or OpenMP's `GOMP_parallel`, whose threads then stand in for ours.
    `scale` multiplies each step's units.
    """
    with module.define("void", "take_chunks", ["ptr", "i64"], "internal") as function:
        _take_chunks(function, target)
    with module.define("void", "join_team", ["ptr"], "internal") as function:
        _join_team(function, target)
    with module.define("void", "check_signals", ["ptr"], "internal") as function:
        _check_signals(function)
    with module.define("i32", POLL, ["i32"]) as function:
        _should_stop(function)
    with module.define("void", "worker", ["ptr"], "internal") as function:
        _worker(function, target)
    with module.define("void", "share_with_pool", ["ptr", "i64"], "internal") as function:
        _share_with_pool(function, target)
    with module.define("i64", "run", ["ptr"] * 4 + ["i64"]) as function:
        _run(function, target)


def shared(function: Function, word: Register | int) -> Register:
    return function.symbol("lanewise_shared").word(word)


def _atomic(operation: str, address: Register, value: Register | int) -> Register:
    operand = address.function.operand(value)
    return address.function.emit("i64", f"atomicrmw {operation} {address}, {operand} seq_cst")


def _peek(address: Register) -> Register:
    return address.function.emit("i64", f"load atomic i64, {address} seq_cst, align 8")


def call_loop(step: Register, addresses: Register, scalars: Register, *span: Register) -> None:
    loop, table = step.pointer(_STEP["function"]), step.pointer(_STEP["table"])
    own_scalars = scalars.word(step[_STEP["first_scalar"]])
    step.function.call("void", loop, table, addresses, own_scalars, *span)


def _ceiling(total: Register, parts: Register, grain: Register) -> Register:
    """`total / parts`, rounded up to a multiple of `grain`."""
    return (total + parts * grain - 1) // (parts * grain) * grain


def _take_chunks(function: Function, target: Target) -> None:
    job, me = function.parameters
    chunk, threads = job[_Job.CHUNK], job[_Job.THREADS]
    mode = target.use_default_float_mode(function)
    _set_own_job(job + me.equals(0).cast("zext", "i64"))
    with function.counting(me, me + threads) as turn:
        part = job.word(turn % threads * _LINE + _Job.PARTS)
        with function.loop() as chunks:
            begin = _atomic("add", part, chunk)
            chunks.continue_if(begin < part[1])
            fields = (job.pointer(field) for field in (_Job.STEP, _Job.ADDRESSES, _Job.SCALARS))
            call_loop(*fields, begin, (begin + chunk).min(part[1]))
    _set_own_job(function.constant("ptr", 0))
    target.set_float_mode(mode)


def _own_job(function: Function) -> Register:
    return function.call("ptr", "PyThread_tss_get", shared(function, Shared.JOB_KEY))


def _set_own_job(job: Register) -> None:
    job.function.call("i32", "PyThread_tss_set", shared(job.function, Shared.JOB_KEY), job)


def _check_signals(function: Function) -> None:
    """In the caller, which does not hold the GIL. A handler may itself call a kernel."""
    (job,) = function.parameters
    with function.when(job[_Job.IS_STOPPED].equals(0)):
        own = _own_job(function)
        _set_own_job(function.constant("ptr", 0))
        function.call("void", "PyEval_RestoreThread", job.pointer(_Job.THREAD_STATE))
        failed = function.call("i32", "PyErr_CheckSignals").cast("sext", "i64")
        function.call("ptr", "PyEval_SaveThread")
        _atomic("xchg", job.word(_Job.IS_STOPPED), failed)
        _set_own_job(own)


def _should_stop(function: Function) -> None:
    handles_signals = function.parameters[0].differs(0)
    own = _own_job(function).cast("ptrtoint", "i64")
    with function.when(own.equals(0)):
        # The work was taken to be small, so it has no job, and the GIL is held.
        with function.when(handles_signals & ~_has_raised(function)):
            function.call("void", "PyEval_RestoreThread", function.call("ptr", "PyEval_SaveThread"))
            function.call("i32", "PyErr_CheckSignals")
        function.return_(_has_raised(function).cast("zext", "i32"))
    job = (own & -2).cast("inttoptr", "ptr")
    with function.when(handles_signals & (own & 1).differs(0)):
        function.call("void", "check_signals", job)
    function.return_(_peek(job.word(_Job.IS_STOPPED)).cast("trunc", "i32"))


def _has_raised(function: Function) -> Register:
    return function.call("ptr", "PyErr_Occurred").differs(0)


def _wait_until_zero(count: Register, job: Register, target: Target) -> None:
    function = job.function
    spins = function.variable(0)
    with function.loop() as waiting:
        waiting.continue_if(_peek(count).differs(0))
        target.pause(function)
        spins.value += 1
        with function.when((spins.value % _SPINS_PER_SIGNAL_CHECK).equals(0)):
            function.call("void", "check_signals", job)


def _join_team(function: Function, target: Target) -> None:
    """The caller waits here, since at OpenMP's own barrier it could not see a signal."""
    (job,) = function.parameters
    inside = job.word(_Job.TEAM_INSIDE)
    with function.when(_own_job(function).equals(job + 1)):
        function.call("void", "take_chunks", job, 0)
        _wait_until_zero(inside, job, target)
        function.return_()
    ticket = _atomic("add", job.word(_Job.TICKETS), 1)
    with function.when(ticket < job[_Job.THREADS]):
        _atomic("add", inside, 1)
        function.call("void", "take_chunks", job, ticket)
        _atomic("sub", inside, 1)


def _worker(function: Function, target: Target) -> None:
    me = function.parameters[0].cast("ptrtoint", "i64")
    own, epoch = shared(function, me * 2 + Shared.WORKERS), shared(function, Shared.EPOCH)
    spins = function.variable(0)
    leave_cpu(shared(function, Shared.WAKER_CPU))
    with function.loop():
        seen = _peek(epoch)
        # The caller withdraws its job and then waits for INSIDE to be 0, so the job stays valid.
        _atomic("add", shared(function, Shared.INSIDE), 1)
        address = _peek(shared(function, Shared.JOB))
        job = address.cast("inttoptr", "ptr")
        with function.when(address.differs(0)), function.when(me < job[_Job.THREADS]):
            function.call("void", "take_chunks", job, me)
            spins.value = 0
        _atomic("sub", shared(function, Shared.INSIDE), 1)

        with function.loop() as waiting:
            waiting.continue_if(_peek(epoch).equals(seen) & (spins.value < _SPINS_BEFORE_SLEEP))
            target.pause(function)
            spins.value += 1
        with function.when(spins.value >= _SPINS_BEFORE_SLEEP):
            _atomic("xchg", own, _ASLEEP)
            # A job that came just now may have found this worker awake, and sent no wake-up.
            with function.when(_peek(epoch).differs(seen)):
                _wake(function, me)
            function.call(
                "i32", "PyThread_acquire_lock", own.pointer(1), function.constant("i32", 1)
            )
            leave_cpu(shared(function, Shared.WAKER_CPU))
            spins.value = 0


def _wake(function: Function, worker: Register) -> None:
    own = shared(function, worker * 2 + Shared.WORKERS)
    was = _atomic("xchg", own, _AWAKE)
    with function.when(was.equals(_ASLEEP)):
        function.call("void", "PyThread_release_lock", own.pointer(1))
    with function.when(was.equals(_UNBORN)):
        own[1] = lock = function.call("ptr", "PyThread_allocate_lock")
        function.call("i32", "PyThread_acquire_lock", lock, function.constant("i32", 1))
        number = worker.cast("inttoptr", "ptr")
        function.call("i64", "PyThread_start_new_thread", function.symbol("worker"), number)


def _share_with_pool(function: Function, target: Target) -> None:
    job, nanoseconds = function.parameters
    has_pool = _atomic("xchg", shared(function, Shared.BUSY), 1).equals(0)
    with function.when(has_pool):
        _atomic("xchg", shared(function, Shared.JOB), job.cast("ptrtoint", "i64"))
        _atomic("add", shared(function, Shared.EPOCH), 1)
        unpaid = shared(function, Shared.UNPAID_WORK)
        unpaid[0] += nanoseconds
        with function.counting(1, job[_Job.THREADS]) as worker:
            is_idle = _peek(shared(function, worker * 2 + Shared.WORKERS)).differs(_AWAKE)
            with function.when(is_idle & (unpaid[0] >= _WORK_PER_WAKE)):
                unpaid[0] -= _WORK_PER_WAKE
                note_cpu(shared(function, Shared.WAKER_CPU))
                _wake(function, worker)
        unpaid[0] = unpaid[0].min(_WORK_PER_WAKE)
    function.call("void", "take_chunks", job, 0)
    with function.when(has_pool):
        _atomic("xchg", shared(function, Shared.JOB), 0)
        _wait_until_zero(shared(function, Shared.INSIDE), job, target)
        _atomic("xchg", shared(function, Shared.BUSY), 0)


def _run(function: Function, target: Target) -> None:
    table, addresses, scalars, team, scale = function.parameters
    with function.when(table[0] * scale < _WORK_WITH_GIL * 1000):
        mode = target.use_default_float_mode(function)
        with each(table.pointer(1)) as (_, step):
            units = step[_STEP["units"]] * scale
            call_loop(step, addresses, scalars, function.operand(0), units)
        target.set_float_mode(mode)
        function.return_(_has_raised(function).cast("sext", "i64"))

    job = function.stack(f"[{_Job.PARTS + MAX_THREADS * _LINE} x i64]", 8 * _LINE)
    job[_Job.ADDRESSES], job[_Job.SCALARS] = addresses, scalars
    job[_Job.TEAM_INSIDE] = job[_Job.IS_STOPPED] = 0
    job[_Job.THREAD_STATE] = thread_state = function.call("ptr", "PyEval_SaveThread")
    unchecked = function.variable(0)
    with each(table.pointer(1)) as (_, step):
        job[_Job.STEP] = step
        units, grain = step[_STEP["units"]] * scale, step[_STEP["grain"]]
        total = step[_STEP["picoseconds"]] * scale // 1000
        limit = shared(function, Shared.THREADS)[0]
        threads = (total // _WORK_PER_THREAD).min(limit).min(units // grain).max(1)
        rounds = total // (threads * _WORK_PER_ROUND) + 1
        span, work = _ceiling(units, rounds, grain * threads), total // rounds
        with function.counting(0, units, span) as begin:
            _deal(job, begin, (begin + span).min(units), threads, work)
            _run_job(job, team, work)
            unchecked.value += work
            with function.when(unchecked.value >= _WORK_PER_ROUND):
                unchecked.value = 0
                function.call("void", "check_signals", job)
            with function.when(job[_Job.IS_STOPPED].differs(0)):
                function.call("void", "PyEval_RestoreThread", thread_state)
                function.return_(-1)
    function.call("void", "PyEval_RestoreThread", thread_state)
    function.return_(0)


def _deal(job: Register, begin: Register, end: Register, threads: Register, work: Register) -> None:
    grain = job.pointer(_Job.STEP)[_STEP["grain"]]
    share = _ceiling(end - begin, threads, grain)
    chunks = (work // (threads * _WORK_PER_CHUNK)).min(_MAX_CHUNKS_PER_THREAD).max(1)
    job[_Job.CHUNK] = (threads > 1).select(_ceiling(share, chunks, grain), share)
    job[_Job.THREADS], job[_Job.TICKETS] = threads, 1
    with job.function.counting(0, threads) as thread:
        part, start = job.word(thread * _LINE + _Job.PARTS), begin + thread * share
        part[0], part[1] = start, (start + share).min(end)


def _run_job(job: Register, team: Register, work: Register) -> None:
    function, threads = job.function, job[_Job.THREADS]
    for alone in function.either(threads.equals(1)):
        if alone:
            function.call("void", "take_chunks", job, 0)
            continue
        for ours in function.either(team.equals(0)):
            if ours:
                function.call("void", "share_with_pool", job, work)
            else:
                # The team's default size: any other would make it end and restart threads.
                default = function.constant("i32", 0)
                _set_own_job(job + 1)
                function.call("void", team, function.symbol("join_team"), job, default, default)

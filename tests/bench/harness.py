"""Times contenders against each other: each in a process of its own, interleaved, as medians."""

import contextlib
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from support.daemons import ON_CPU

ROUNDS, WARM_UP_ROUNDS = 15, 2
# Without these, page faults make the peers' large ops many times slower.
PEER_ENV = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}


@dataclass(frozen=True)
class Peer:
    """`target` is the least speed-up over the peer; `allowance`, the most seconds over it."""

    name: str
    contender: Callable
    target: float | None = None
    allowance: float | None = None


@dataclass(frozen=True)
class Row:
    """A contender is a generator function that yields one timing, in seconds, each round."""

    name: str
    ours: Callable
    peers: list[Peer]
    size: int | None = None  # bytes moved, to show a rate
    is_memory: bool = False  # its contenders yield bytes in place of seconds


@dataclass(frozen=True)
class Result:
    """A row against one peer. `margin` is how far above its target it is, as a ratio."""

    name: str
    speed_up: float
    target: float | None
    margin: float
    line: str


def timings(work, repeats=1):
    """Yields the seconds for each of the `repeats` that one call of `work` does."""
    while True:
        start = time.perf_counter()
        work()
        yield (time.perf_counter() - start) / repeats


def _serve(_, pipe):
    """A request is a contender, which ends the one before it; or True, for its next round."""
    with contextlib.ExitStack() as stack:
        while request := pipe.recv():
            if request is not True:
                stack.close()
                rounds = stack.enter_context(contextlib.closing(request()))
            pipe.send(next(rounds))


@contextlib.contextmanager
def running(serve, name, env):
    """Yields a pipe to serve(name, pipe), which runs in a new process until it gets False."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(name, theirs))
    os.environ.update(env)
    process.start()
    for name in env:
        del os.environ[name]
    theirs.close()
    try:
        yield ours
    finally:
        with contextlib.suppress(BrokenPipeError):
            ours.send(False)
        process.join()


class Sides(contextlib.ExitStack):
    """A process for ours and one for each peer, which later rows use again until it is closed."""

    def __init__(self):
        super().__init__()
        self._pipes = []

    def _add(self):
        env = PEER_ENV if self._pipes else {}
        self._pipes.append(self.enter_context(running(_serve, None, env)))
        self.callback(self._pipes.pop)

    def measure(self, row):
        """The median seconds for ours, then for each peer."""
        contenders = [row.ours, *(peer.contender for peer in row.peers)]
        while len(self._pipes) < len(contenders):
            self._add()
        pipes = self._pipes[: len(contenders)]
        samples = [[] for _ in pipes]
        for number in range(WARM_UP_ROUNDS + ROUNDS):
            for pipe, contender, own in zip(pipes, contenders, samples, strict=True):
                time.sleep(0.03 if ON_CPU else 0)  # lets the last contender's threads stop spinning
                pipe.send(True if number else contender)
                own.append(pipe.recv())
        return [statistics.median(own[WARM_UP_ROUNDS:]) for own in samples]


def _shown(seconds, row=None):
    if row and row.is_memory:
        return f"{seconds:.4g} bytes"
    if row and row.size:
        return f"{row.size / seconds / 1e9:.1f} GB/s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def compare(row, ours, peer, theirs):
    margin, goal = float("inf"), ""
    if peer.target:
        margin, goal = theirs / ours / peer.target, f"{peer.target:g}x"
    if peer.allowance:
        margin, goal = (theirs + peer.allowance) / ours, f"at most +{_shown(peer.allowance)}"
    verdict = "" if not goal else "met" if margin >= 1 else "MISSED"
    cells = (
        row.name,
        _shown(ours, row),
        peer.name,
        _shown(theirs, row),
        f"{theirs / ours:.2f}x",
        goal,
        verdict,
    )
    line = f"| {' | '.join(cells)} |"
    return Result(f"{row.name} / {peer.name}", theirs / ours, peer.target, margin, line)

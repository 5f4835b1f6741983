"""Times one call in rankzero, PyTorch and Paddle: each in a process of its own, interleaved."""

import contextlib
import ctypes
import importlib
import math
import os
import signal
import statistics
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bench.harness import PEER_ENV, running
from support.daemons import BUILD, ON_CPU, Daemon

PACKAGES = ("rankzero", "torch", "paddle") if ON_CPU else ("rankzero", "torch")
REPEATER = str(BUILD / "lib/libbench_repeat.so")
ROUNDS, ROUND_SECONDS, MOST_CALLS = 5, 0.006, 200
MOST_SECONDS = 6
# After a package's round, its threads spin for about this long, on a core that the next one needs.
SETTLING_SECONDS = {"rankzero": 0.002, "torch": 0.015, "paddle": 0.002}
SLOW_SECONDS = 0.1  # a call this long is timed twice, and the better time stands


def placed(package, values):
    if package.__name__ == "torch":
        return package.tensor(values, device="cpu" if ON_CPU else "cuda")
    return package.to_tensor(values)


def as_leaf(package, tensor):
    is_torch = package.__name__ == "torch"
    setattr(tensor, *(("requires_grad", True) if is_torch else ("stop_gradient", False)))
    return tensor


def _waiter(package):
    if package.__name__ == "rankzero":
        return package.device.synchronize
    return (lambda: None) if ON_CPU else package.cuda.synchronize


def _with_backward(package, forward, leaves):
    def first(result):
        return result[0] if isinstance(result, tuple | list) else result

    def both():
        result = first(forward())
        result.backward(seed)
        gradients = [it.grad for it in leaves]
        for leaf in leaves:
            if package.__name__ == "paddle":
                leaf.clear_gradient(False)
            else:
                leaf.grad = None
        return result, gradients

    seed = package.ones_like(first(forward())).detach() * 2
    return both


def _in_python(call, wait):
    def stream(calls):
        results = [call() for _ in range(calls)]
        wait()
        del results

    return stream


def _in_c(call):
    library = ctypes.PyDLL(REPEATER)
    library.repeat_run.restype = ctypes.c_bool
    library.repeat_start()
    try:
        result = call()
    finally:
        count = library.repeat_stop()
    del result

    def stream(calls):
        assert count, "the expression calls no op"
        assert library.repeat_run(ctypes.c_size_t(calls))

    return stream


def timer(package, text, names, leaves=None, is_tiny=False):
    """Returns a function that times a stream of calls, with their backward passes if there are
    `leaves`. Every result is held until the wait, so none can be skipped."""
    call = eval(f"lambda: ({text})", {"P": package, "F": package.nn.functional, "np": np, **names})
    call = call if leaves is None else _with_backward(package, call, leaves)
    stream = _in_c(call) if "THROUGH_C" in os.environ else _in_python(call, _waiter(package))

    def run(calls):
        start = time.perf_counter()
        stream(calls)
        return (time.perf_counter() - start) / calls

    once = min(run(1), run(1))
    if once > SLOW_SECONDS:
        return lambda: once
    # One call's time includes the wait for its result, which a stream pays only once.
    for _ in range(2):
        calls = MOST_CALLS if is_tiny else min(math.ceil(ROUND_SECONDS / 2 / once), MOST_CALLS)
        once = run(calls)
    # A round of one short stream would mostly time the waking of sleeping threads.
    streams = math.ceil(ROUND_SECONDS / (once * calls))
    return lambda: statistics.fmean(run(calls) for _ in range(streams))


def _serve(name, pipe):
    """A request is a function that makes a timer, and its arguments after the package. True then
    times it. The answer is None if the package cannot."""
    warnings.simplefilter("ignore")
    if "THROUGH_C" in os.environ:
        del os.environ["LD_PRELOAD"]  # which is not for the daemon
    if name != "rankzero":
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    package, timed = importlib.import_module(name), None
    if name == "paddle":
        package.disable_signal_handler()  # it can deadlock after a crash
    if name == "torch" and not ON_CPU:
        # set_default_device would add microseconds of Python to every call.
        package.set_default_tensor_type(package.cuda.FloatTensor)
    with contextlib.ExitStack() as stack:
        if name == "rankzero":
            stack.enter_context(stack.enter_context(Daemon()).connect())
        while request := pipe.recv():
            signal.alarm(MOST_SECONDS)  # ends the process, and so the call
            if request is not True:
                timed = None
                with contextlib.suppress(Exception):
                    timed = request[0](package, *request[1:])
            pipe.send(timed and (request is not True or timed()))
            signal.alarm(0)


class _Worker(contextlib.ExitStack):
    """One package's process, started again whenever a call crashes it."""

    def __init__(self, name, through_c=False):
        super().__init__()
        own = {"LD_PRELOAD": REPEATER, "THROUGH_C": "1"} if through_c else {}
        self._name, self._env, self._pipe = name, own if name == "rankzero" else PEER_ENV, None

    def ask(self, request):
        self._pipe = self._pipe or self.enter_context(running(_serve, self._name, self._env))
        self._pipe.send(request)
        try:
            answer = self._pipe.recv()
        except EOFError:
            self._pipe = answer = None
        time.sleep(SETTLING_SECONDS[self._name] if ON_CPU else 0)
        return answer


@contextlib.contextmanager
def measuring(through_c=False):
    """Yields a function from a request to each package's median seconds, or None if it has none."""

    def measure(*request):
        ready = [it for it in workers if it.ask(request)]
        samples = {it: [] for it in workers}
        for _ in range(ROUNDS):
            for worker in ready:
                samples[worker].append(worker.ask(True))
        return [statistics.median(own) if own and all(own) else None for own in samples.values()]

    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(_Worker(name, through_c)) for name in PACKAGES]
        yield measure


def compile_ahead(requests):
    """Fills the cache of GPU kernels on every core, since compiling takes longer than timing."""

    def prepare(share):
        with _Worker("rankzero") as worker:
            for request in share:
                worker.ask(request)

    count = min(os.cpu_count(), len(requests))
    if not ON_CPU:
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(prepare, [requests[k::count] for k in range(count)]))


def speed_up(seconds):
    """Over the faster peer, or None."""
    ours, *peers = seconds
    return min(filter(None, peers)) / ours if ours and any(peers) else None


def in_microseconds(seconds):
    return " / ".join(f"{it * 1e6:.3g}" if it else "none" for it in seconds)

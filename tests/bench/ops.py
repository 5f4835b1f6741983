"""Every op beside PyTorch and Paddle: forward, and with backward, at 0-D, 4 Ki and 4 Mi elements.

An op is called as its first test case calls it, on n-by-n inputs, unless op_calls.py has it.
Inputs are contiguous, unless the rows include "ops:strided" or "ops:broadcast". "ops:C" makes
our calls from C, and "ops:4Ki" and the like choose sizes. On a GPU, only a large size is timed.
"""

import statistics
import sys
from functools import lru_cache, partial

import numpy as np

from bench.calls import (
    PACKAGES,
    as_leaf,
    compile_ahead,
    in_microseconds,
    measuring,
    placed,
    speed_up,
    timer,
)
from bench.op_calls import CALLS, Call
from ops.cases import CASES
from support import arrays
from support.daemons import ON_CPU

SIZES = {"0-D": 0, "4 Ki": 64, "4 Mi": 2048} if ON_CPU else {"16 Mi": 4096}
LAYOUTS = "contiguous", "strided", "broadcast"


def _is_square(value):
    return value.ndim == 2 and value.shape[0] == value.shape[1]


def _laid_out(make, values, layout):
    """Strided square inputs are transposed; broadcast, the last of them repeats its first row."""
    squares = [k for k, it in enumerate(values) if _is_square(it)]
    if layout != "contiguous" and not squares:
        raise ValueError("the op has no square input")

    def tensor(k, value):
        if layout == "strided" and k in squares:
            return make(value.T.copy()).t()
        if layout == "broadcast" and k == squares[-1]:
            return make(value[:1]).expand(list(value.shape))
        return make(value)

    return [tensor(k, it).detach() for k, it in enumerate(values)]


@lru_cache(16)
def _written(inputs, n):
    names = {"n": n, "shape": (n, n) if n else (), "np": np}
    return eval(f"[{inputs}]", names | Call.makers(np.random.default_rng(n)))


@lru_cache(16)
def _drawn(place, n, *kind):
    return arrays.draw(np.random.default_rng([n, place]), (n, n) if n else (), *kind)


def _inputs(package, op, n, differentiates, layout):
    call = CALLS.get(op)
    if call and call.inputs:
        values = _written(call.inputs, n)
    else:
        case = next(case for case in CASES if case.op == op)
        dtype = next(it for it in ("float32", "int32", *case.dtypes) if it in case.dtypes)
        values = [
            _drawn(k, n, it.dtype or dtype, it.low, it.high) for k, it in enumerate(case.inputs)
        ]
    tensors = _laid_out(partial(placed, package), values, layout)
    varying = zip(tensors[: call.varying if call else 4], values, strict=False)
    leaves = [
        as_leaf(package, it) for it, own in varying if differentiates and own.dtype.kind in "fc"
    ]
    return tensors, leaves if differentiates else None


def _prepare(package, op, n, differentiates, layout):
    call = CALLS.get(op)
    text = call.text(package.__name__) if call else None
    text = text or next(case.call for case in CASES if case.op == op)
    inputs, leaves = _inputs(package, op, n, differentiates, layout)
    if not n and any(0 in it.shape for it in inputs):
        raise ValueError("the op has no 0-D form")
    return timer(package, text, {"n": n, **dict(zip("xyzw", inputs, strict=False))}, leaves, not n)


def report(words):
    """`words` are any of: ops, layouts, sizes without their space, and "C"."""
    sizes = [it for it in SIZES if it.replace(" ", "") in words] or list(SIZES)
    options = {*LAYOUTS, "C", *(it.replace(" ", "") for it in SIZES)}
    for layout in [it for it in LAYOUTS if it in words] or LAYOUTS[:1]:
        _report([it for it in words if it not in options], layout, sizes, "C" in words)


def _report(only, layout, sizes, through_c):
    gradients = {op: call.varying > 0 for op, call in CALLS.items()}
    gradients |= {case.op: case.has_gradient for case in reversed(CASES)}
    columns = [(size, backward) for size in sizes for backward in (False, True)]
    table, worst = {op: {} for op in sorted(only or gradients)}, {}
    requests = {
        (op, size, backward): (_prepare, op, SIZES[size], backward, layout)
        for op in table
        for size, backward in columns
        if gradients[op] or not backward
    }
    compile_ahead(list(requests.values()))
    with measuring(through_c) as measure:
        for (op, size, backward), request in requests.items():
            seconds = measure(*request)
            if ratio := speed_up(seconds):
                table[op][size, backward] = ratio
                if ratio <= min(table[op].values()):
                    worst[op] = in_microseconds(seconds)
            print(
                f"timed {op}, {size}{' both' * backward}: {in_microseconds(seconds)}",
                file=sys.stderr,
            )

    print(f"\nSpeed-up over the faster peer, on {layout} inputs{' through C' * through_c}:\n")
    titles = [f"{size}{', with backward' if backward else ''}" for size, backward in columns]
    print(f"| op | {' | '.join(titles)} | worst case in µs: {' / '.join(PACKAGES)} |")
    print("|" + "---|" * (len(titles) + 2))
    for op in sorted(table, key=lambda op: min(table[op].values(), default=0)):
        cells = [f"{table[op][it]:.2f}" if it in table[op] else "" for it in columns]
        print(f"| {op} | {' | '.join(cells)} | {worst.get(op, 'not timed')} |")
    timed = [[row[it] for row in table.values() if it in row] for it in columns]
    means = [f"{statistics.geometric_mean(it):.2f}" if it else "" for it in timed]
    print(f"| geometric mean | {' | '.join(means)} | |")

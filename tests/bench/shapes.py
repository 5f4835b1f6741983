"""Common ops on shapes, dtypes, axes and layouts that are drawn from a fresh seed.

"shapes:SEED" repeats a draw, and "shapes:SEED:N" only its Nth call.
"""

import math
import random
import statistics
import sys
from dataclasses import dataclass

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
from support import arrays
from support.daemons import ON_CPU

COUNT, SIZE_BITS = (240, (8, 22)) if ON_CPU else (120, (18, 25))
FLOATS = "float32", "float32", "float64", "float16", "bfloat16"
NUMBERS = *FLOATS, "int32", "int64", "uint8"
# x and y have the drawn shape, `row` its last axis, and `a` is the drawn axis. PyTorch's form
# follows where it differs.
CALLS = [
    (NUMBERS, "x + y"),
    (NUMBERS, "x * row"),
    (NUMBERS, "x < y"),
    (NUMBERS, "P.maximum(x, y)"),
    (NUMBERS, "P.where(x < 2, x, y)"),
    (NUMBERS, "x.astype('float32') * 2", "x.float() * 2"),
    (NUMBERS, "P.concat([x, y], a)"),
    (NUMBERS, "P.flip(x, [a])"),
    (NUMBERS, "P.index_select(x, index, a)", "P.index_select(x, a, index)"),
    (NUMBERS, "x.sum(a)"),
    (NUMBERS, "x.sum()"),
    (NUMBERS, "x.amax(a)"),
    (NUMBERS, "x.argmax(a)"),
    (NUMBERS, "x.cumsum(a)"),
    (NUMBERS, "x.sort(a)"),
    (NUMBERS, "x.topk(2, a)"),
    (FLOATS, "x / y"),
    (FLOATS, "x.exp()"),
    (FLOATS, "x.log()"),
    (FLOATS, "x.tanh()"),
    (FLOATS, "F.relu(x)"),
    (FLOATS, "F.gelu(x)"),
    (FLOATS, "F.sigmoid(x)"),
    (FLOATS, "x.mean(a)"),
    (FLOATS, "x.var(a)"),
    (FLOATS, "x.logsumexp(a)"),
    (FLOATS, "F.softmax(x, a)"),
    (FLOATS, "F.log_softmax(x, a)"),
    (FLOATS, "F.layer_norm(x, row.shape, row, row)"),
    (FLOATS, "F.mse_loss(x, y)"),
    (FLOATS, "x @ row"),
]


@dataclass(frozen=True)
class Draw:
    texts: tuple[str, ...]
    dtype: str
    shape: tuple[int, ...]
    axis: int
    layout: str
    differentiates: bool

    def __str__(self):
        call = self.texts[0].replace("(a)", f"({self.axis})").replace(", a)", f", {self.axis})")
        call = call.replace("[a]", f"[{self.axis}]") + (" and backward" * self.differentiates)
        return f"{call} | {self.dtype} {list(self.shape)}, {self.layout}"


def _draw(rng):
    """Sizes are even on a logarithmic scale, so tall, wide and odd shapes are all common."""
    dtypes, *texts = rng.choice(CALLS)
    dtype, rank, size = rng.choice(dtypes), rng.choice([1, 2, 2, 2, 3]), rng.uniform(*SIZE_BITS)
    cuts = [0, *sorted(rng.uniform(0, size) for _ in range(rank - 1)), size]
    shape = tuple(max(round(2 ** (cuts[i + 1] - cuts[i])), 2) for i in range(rank))
    layout = rng.choice(["contiguous", "contiguous", "contiguous", "transposed", "sliced"])
    has_gradient = dtype in FLOATS and not any(it in texts[0] for it in ("x < y", "argmax"))
    differentiates = has_gradient and rng.random() < 0.4
    return Draw(tuple(texts), dtype, shape, rng.randrange(rank), layout, differentiates)


def _prepare(package, draw):
    rng = np.random.default_rng(math.prod(draw.shape))

    def make(shape):
        tensor = placed(package, arrays.draw(rng, shape, draw.dtype, 1, 4))
        return tensor.to(getattr(package, draw.dtype)) if is_torch else tensor.astype(draw.dtype)

    def laid_out():
        if draw.layout == "transposed" and len(draw.shape) > 1:
            order = list(reversed(range(len(draw.shape))))
            tensor = make(draw.shape[::-1])
            return tensor.permute(order) if is_torch else tensor.transpose(order)
        if draw.layout == "sliced":
            return make((*draw.shape[:-1], draw.shape[-1] + 3))[..., 1:-2]
        return make(draw.shape)

    is_torch, length = package.__name__ == "torch", draw.shape[draw.axis]
    tensors = {"x": laid_out().detach(), "y": laid_out().detach(), "row": make(draw.shape[-1:])}
    text = draw.texts[-1 if is_torch else 0]
    used = [it for name, it in tensors.items() if name in compile(text, "", "eval").co_names]
    leaves = [as_leaf(package, it) for it in used] if draw.differentiates else None
    index = placed(package, rng.integers(0, length, length))
    return timer(package, text, {**tensors, "a": draw.axis, "index": index}, leaves)


def report(seed=None, *numbers):
    seed = random.randrange(10**6) if seed is None else int(seed)
    rng, lines = random.Random(seed), []
    draws = [_draw(rng) for _ in range(COUNT)]
    numbers = [*map(int, numbers)] or range(COUNT)
    compile_ahead([(_prepare, draws[it]) for it in numbers])
    with measuring() as measure:
        for number in numbers:
            seconds = measure(_prepare, draws[number])
            if ratio := speed_up(seconds):
                lines.append((ratio, f"| {number} | {draws[number]} | {in_microseconds(seconds)}"))
            print(f"timed {draws[number]}: {in_microseconds(seconds)}", file=sys.stderr)
    print(f"\nSpeed-up over the faster peer, with the seed {seed}:\n")
    print(f"| | call | inputs | µs: {' / '.join(PACKAGES)} | speed-up |\n|---|---|---|---|---|")
    for ratio, line in sorted(lines):
        print(f"{line} | {ratio:.2f} |")
    print(f"| | geometric mean | | | {statistics.geometric_mean(it for it, _ in lines):.2f} |")

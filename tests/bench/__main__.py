"""Runs the benchmarks whose names hold any of the given words, and prints the worst gap first.

The word "ops" times every op, and "ops:NAME" one of them.
"shapes" times common ops on fresh shapes. A whole run on the CPU also draws a chart.
"""

import os
import sys

from bench import chart, collectives, compute, gpu, growth, ops, programs, service, shapes
from bench.harness import Result, Sides, compare
from support.daemons import ON_CPU


def _results(rows):
    """On a GPU, starting a peer takes longer than timing it, so its process serves every row."""
    with Sides() as sides:
        for row in rows:
            try:
                ours, *theirs = sides.measure(row)
            except EOFError:
                yield Result(row.name, 0, None, 0, f"| {row.name} | | | | | | FAILED |")
                sides.close()
                continue
            for pair in zip(row.peers, theirs, strict=True):
                result = compare(row, ours, *pair)
                print("timed", result.line, file=sys.stderr, flush=True)
                yield result
            if ON_CPU:
                sides.close()


def main(words):
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(name, None)
    tables = [it.split(":") for it in words if it.split(":")[0] in ("ops", "shapes")]
    names = [it for it in words if it.split(":") not in tables]
    on_cpu = [*service.ROWS, *compute.ROWS, *programs.CPU_ROWS, *collectives.ROWS, *growth.ROWS]
    rows = on_cpu if ON_CPU else [*gpu.ROWS, *programs.GPU_ROWS, *collectives.gpu_rows()]
    results = list(_results(it for it in rows if not words or any(w in it.name for w in names)))
    print(
        "| work | rankzero | peer | peer's | speed-up | target | |\n|---|---|---|---|---|---|---|"
    )
    for result in sorted(results, key=lambda it: it.margin):
        print(result.line)
    if ON_CPU and not words:
        chart.draw(it for it in results if it.speed_up and not it.name.startswith("growth"))
    if not words or any(it[0] == "ops" for it in tables):
        ops.report([it[1] for it in tables if it[0] == "ops" and it[1:]])
    for _, *arguments in [it for it in tables if it[0] == "shapes"] if words else [["shapes"]]:
        shapes.report(*arguments)


if __name__ == "__main__":
    main(sys.argv[1:])

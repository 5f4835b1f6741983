"""The launches, bytes and waits that the benchmarks take, and how far the host runs ahead."""

import numpy as np
import pytest

import rankzero as rz
from bench import programs
from bench.gpu import STREAMING, names_for
from bench.workloads import chain, our_mlp_step
from support.group import Group
from support.simulator import Panel, end_plan, needs_simulator, watched

pytestmark = needs_simulator
SIDE = 256
SIZE = 4 * SIDE * SIDE
# Launches, and bytes allocated. A chain's temporaries have their place even if it goes unused.
COUNTS = {
    "x + y": (1, SIZE),
    "P.exp(x)": (1, SIZE),
    "x * row": (2, SIZE // 2 + 4 * SIDE),  # the row is widened first
    "x.T + y": (1, SIZE),
    "P.cumsum(x, 1)": (1, SIZE),
    "x.sum()": (2, 256),
    "x.sum(0)": (2, 4 * SIDE),
    "x.sum(1)": (1, 4 * SIDE),
    "F.softmax(x, 1)": (1, SIZE + 8 * SIDE),
    "F.log_softmax(x, 1)": (1, SIZE // 2 + SIZE + SIZE // 16),
    "F.layer_norm(x, row.shape, row, row)": (1, SIZE + 8 * SIDE),
    "chain(P.tanh, x, y)": (2, 256),
    "x.argsort(1)": (2, 3 * SIZE),
}
DTYPES = dict.fromkeys(COUNTS, "float32") | {it[0]: it[-1] for it in STREAMING}


def square():
    return rz.to_tensor(np.ones((SIDE, SIDE), "float32"))


def traffic(counts):
    return counts.uploaded, counts.downloaded, counts.copied


@pytest.mark.parametrize(("expression", "dtype"), DTYPES.items())
def test_an_op_takes_few_launches_and_little_memory(panel, expression, dtype):
    source = square()  # kept, so that the pool has no spare block to hand out
    rz.device.synchronize()
    names = names_for(rz, source.astype(dtype)) | {"chain": chain}
    with panel.counting() as counts:
        names["result"] = eval(expression, names)
        rz.device.synchronize()
    assert (counts.launches, counts.allocated) == COUNTS[expression]
    assert (counts.waits, *traffic(counts)) == (1, 0, 0, 0)


@pytest.mark.parametrize(
    ("expression", "launches"),
    [
        ("F.softmax(x)", 1),
        ("F.log_softmax(x)", 1),
        # One more works out each row's scale again.
        ("F.layer_norm(x, row.shape)", 2),
    ],
)
def test_a_gradient_along_rows_is_one_pass(panel, expression, launches):
    names = names_for(rz, square())
    names["x"].stop_gradient = False
    result = eval(expression, names)
    with panel.counting() as counts:
        result.backward(names["y"])
        rz.device.synchronize()
    assert (counts.launches, counts.waits, *traffic(counts)) == (launches, 1, 0, 0, 0)


def test_the_casts_of_weights_do_not_break_a_chain(panel):
    x = square().astype("bfloat16")
    weight, bias = x[0] + 1, x[0] + 2
    with panel.counting() as counts:
        result = rz.nn.functional.layer_norm(x, SIDE, weight, bias)
        rz.device.synchronize()
    assert counts.launches == 2
    assert (result == 3).all()


def test_a_training_step_is_two_graph_launches_around_its_check(panel):
    step = our_mlp_step(16)
    for _ in range(6):
        step()
    # Waiting cuts a plan in the middle, so the first and last step here are plans of their own.
    totals = []
    for steps in 10, 10, 10, 40:
        with panel.counting() as counts:
            for _ in range(steps):
                loss = step()
            loss.item()
        totals.append(counts)
    short, long = totals[-2:]
    assert long.graph_launches - short.graph_launches == 2 * 30
    assert long.waits - short.waits == 30
    assert long.launches == short.launches <= 2
    assert (long.graph_builds, *traffic(long)) == (0, 0, 4, 0)


def test_a_stored_training_step_is_three_graph_launches(panel):
    step, losses = rz.jit.to_static(our_mlp_step(16)), []
    for _ in range(6):
        with panel.counting() as counts:
            losses.append(step().item())
    assert (np.diff(losses) < 0).all()
    # Two around the check of the labels, and one for the update, since backward ends a plan.
    assert (counts.graph_launches, counts.launches, counts.captures) == (3, 0, 0)
    assert (counts.waits, *traffic(counts)) == (3, 0, 4, 0)


def test_decoding_replays_as_graphs(panel, monkeypatch):
    small = {"LAYERS": 1, "WIDTH": 264, "VOCABULARY": 64, "CAPACITY": 32, "TOKENS": 1}
    for name, value in small.items():
        monkeypatch.setattr(programs, name, value)
    for made in programs.as_it_is, rz.jit.to_static:
        rounds = programs.our_decoding(made)
        for _ in range(4):
            with panel.counting() as counts:
                next(rounds)
            assert counts.launches in (0, 26)
        assert (counts.graph_launches, counts.launches, counts.graph_builds) == (2, 0, 0)
        assert (counts.waits, *traffic(counts)) == (3, 0, 8, 0)


def test_a_stream_of_all_reduces_takes_no_kernel_or_copy():
    def stream(rank):
        x = rz.to_tensor(np.ones(1000, "float32"))
        with Panel.of(group.daemons[rank]).counting() as counts:
            for _ in range(20):
                rz.distributed.all_reduce(x)
            rz.device.synchronize()
        assert x.numpy()[-1] == 2**20
        return counts

    with Group(2) as group:
        for counts in group.each(stream):
            assert (counts.launches, *traffic(counts)) == (0, 0, 0, 0)
            assert counts.waits <= 2 * 20 + 1  # fewer as calls share a batch, which timing decides


def test_a_product_is_one_call_on_its_operands_as_they_lie(panel):
    x = rz.to_tensor(np.ones((16, 16), "float32")).astype("bfloat16")
    with panel.counting() as counts:
        result = x @ x.T
        rz.device.synchronize()
    assert (counts.launches, counts.copied) == (1, 0)
    assert result.astype("float32")[0, 0].item() == 16


def test_a_stream_of_ops_waits_only_for_its_read(panel):
    def stream(x):
        for _ in range(100):
            x = x + 1
        return x.item()

    x = rz.to_tensor(0.0)
    for _ in range(2):
        with panel.counting() as counts:
            assert stream(x) == 100
    assert (counts.uploaded, counts.downloaded) == (0, 4)
    assert counts.launches + counts.graph_launches <= 4
    assert counts.waits == 2  # for the work, and for the copy


def test_bytes_cross_once(panel):
    values = np.arange(3 << 18, dtype="float32")
    with panel.counting() as counts:
        np.testing.assert_array_equal(rz.to_tensor(values), values)
    assert (counts.uploaded, counts.downloaded) == (values.nbytes, values.nbytes)
    assert counts.launches == counts.copied == 0


def test_light_work_never_fills_the_launch_queue(panel):
    """The simulated device runs nothing until it is waited for, like a GPU that is far behind."""
    eye = rz.to_tensor(np.eye(2, dtype="float32"))
    x = eye
    for _ in range(400):
        for _ in range(5):
            x = x @ eye
        end_plan()
    np.testing.assert_array_equal(x, np.eye(2))
    assert 128 <= panel.most_queued <= 300


def test_heavy_work_runs_only_a_few_steps_ahead(panel):
    x = rz.to_tensor(np.zeros(1 << 19, "float32"))
    rz.device.synchronize()
    for _ in range(40):
        x = x + 1
        end_plan()
    assert x[0].item() == 40
    assert 8 <= panel.most_queued <= 8 * 3  # kernels in a plan


def test_a_plan_that_runs_out_of_memory_leaves_no_fault_for_an_innocent_op():
    with watched("--memory-limit", "1MiB"):
        table, good, bad = (rz.to_tensor(it) for it in (np.arange(5.0), [1, 2], [1, 9]))
        keys = rz.to_tensor(np.zeros(40000, "int32"))
        rz.device.synchronize()
        # The checks are still in flight when the sort finds no room and the ops start again.
        innocent, guilty, order = table[good], table[bad], keys.argsort()
        with pytest.raises(IndexError, match="it is 9"):
            guilty.numpy()
        assert innocent.tolist() == [1, 2]
        with pytest.raises(MemoryError):
            order.numpy()

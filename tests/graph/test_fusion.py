"""Random programs of views, in-place writes and backward passes."""

import os

import numpy as np
import pytest

import rankzero as rz
from support.daemons import ON_CPU, Daemon, eventually
from support.wire import Wire

SEEDS = range(300 if ON_CPU else 30 if os.environ.get("RANKZERO_TEST_FULL") else 3)


def random_view(rng, x):
    if not x.ndim or rng.random() < 0.15:
        return x[None]
    if rng.random() < 0.3:
        return x.transpose([int(it) for it in rng.permutation(x.ndim)])
    choices = [
        slice(None),
        slice(1, None),
        slice(None, None, -1),
        slice(None, -1, 2),
        slice(0, 0),
        0,
        -1,
    ]
    weights = np.array([4, 3, 2, 2, 0.2, 1, 1])
    return x[
        (
            *(
                choices[rng.choice(7, p=weights / weights.sum())] if dim else slice(None)
                for dim in x.shape
            ),
            ...,
        )
    ]


def partner(rng, pool, x):
    """A tensor from the pool that broadcasts to the shape of x."""

    def fits(y):
        return y.ndim <= x.ndim and all(
            a in (1, b) for a, b in zip(y.shape[::-1], x.shape[::-1], strict=False)
        )

    fitting = [y for y in pool if fits(y)]
    return fitting[rng.integers(len(fitting))]


def exact_program(seed, new):
    """Integer work, written so that NumPy and rankzero read it alike. Returns all that is left."""
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(1, 40, 2)
    pool = [
        new(rng.integers(-9, 9, shape))
        for shape in [(rows, columns), (rows, columns), (columns,), (3, rows, 1), ()]
    ]
    seen = []
    for _ in range(40):
        x = pool[rng.integers(len(pool))]
        y, action = partner(rng, pool, x), rng.integers(8)
        if action < 2 and x.ndim < 6:
            pool.append(random_view(rng, x))
        elif action == 2:
            pool.append(new(x * y - x + 1))
        elif action == 3:
            pool.append(new((x + y).sum(int(rng.integers(x.ndim)) if x.ndim else None)))
        elif action == 4:
            x[...] = y
        elif action == 5:
            x[...] = x * 3 - y
        elif action == 6 and len(pool) > 3:
            del pool[rng.integers(len(pool))]
        elif rng.random() < 0.3:
            seen.append(np.array(x))
    return seen + [np.array(x) for x in pool]


@pytest.mark.parametrize("seed", SEEDS)
def test_views_and_writes_behave_as_in_numpy(seed):
    actual = exact_program(seed, lambda x: x if isinstance(x, rz.Tensor) else rz.to_tensor(x))
    for ours, theirs in zip(actual, exact_program(seed, np.array), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def float_program(seed, dtype, shift=0.0):
    """Returns the loss, the leaves' gradients, and all that is left."""
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(1, 50, 2)
    shapes = [(rows, columns), (rows, columns), (columns,), (2, rows, 1), ()]
    leaves = [
        rz.to_tensor(rng.normal(size=shape) + shift, dtype, stop_gradient=False) for shape in shapes
    ]
    pool = [it.clone() for it in leaves]
    for _ in range(25):
        x = pool[rng.integers(len(pool))]
        y, action = partner(rng, pool, x), rng.integers(9)
        if action < 2 and x.ndim < 6:
            pool.append(random_view(rng, x))
        elif action == 2:
            pool.append(rz.tanh(x * y + 0.3))
        elif action == 3:
            pool.append(
                (rz.tanh(x) - y).sum(
                    int(rng.integers(max(x.ndim, 1))), keepdim=bool(rng.integers(2))
                )
                / 8
            )
        elif action == 4:
            pool.append(rz.nn.functional.softmax(x + y))
        elif action == 5:
            x.multiply_(rz.tanh(y))
        elif action == 6:
            x[...] = y / 3
        elif action == 7 and len(pool) > 3:
            del pool[rng.integers(len(pool))]
        elif rng.random() < 0.2:
            rz.device.synchronize()
    loss = sum(rz.tanh(it).sum() for it in pool + leaves)
    loss.backward()
    return [it.numpy() for it in (loss, *(it.grad for it in leaves), *pool)]


@pytest.mark.parametrize("seed", SEEDS)
def test_fusion_changes_no_bit(unfused, seed):
    dtype = ["float32", "float16", "float64"][seed % 3]
    with unfused:
        expected = float_program(seed, dtype)
    for ours, theirs in zip(float_program(seed, dtype), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_gradients_through_views_and_writes_are_right(seed):
    gradients = float_program(seed, "float64")[1:6]
    slope = (
        float_program(seed, "float64", 1e-6)[0] - float_program(seed, "float64", -1e-6)[0]
    ) / 2e-6
    assert sum(it.sum() for it in gradients) == pytest.approx(slope, 1e-5, 1e-4)


def test_a_write_never_changes_a_result_queued_before_it():
    x = rz.ones([3])
    rz.device.synchronize()
    before, alias, copy = x * 2, x.detach(), x.clone()
    x.add_(1)
    assert (before.tolist(), alias.tolist(), copy.tolist()) == ([2] * 3, [2] * 3, [1] * 3)


def test_long_and_wide_expressions_are_cut_into_kernels():
    terms = [rz.to_tensor(np.full(300, float(i))) for i in range(150)]
    assert sum(term * (i + 0.5) for i, term in enumerate(terms))[7].item() == sum(
        i * (i + 0.5) for i in range(150)
    )


@pytest.fixture
def tight():
    """Room for two of the 4 MiB tensors below, and no third."""
    with Daemon("--memory-limit", "10MiB") as daemon:
        yield daemon.connect()


def test_a_fused_chain_needs_no_full_size_temporary(tight):
    with tight:
        x, y = rz.full([1 << 20], 0.5), rz.full([1 << 20], 0.25)
        rz.device.synchronize()
        expected = (np.tanh(1.125) * 0.5 - 0.25) ** 2 * (1 << 20)
        total = ((rz.tanh(x * y + 1) * x - y) ** 2).sum()
        assert total.item() == pytest.approx(expected, 1e-5)


def test_writes_and_rebinding_reuse_buffers(tight):
    with tight:
        x, y = rz.zeros([1 << 20]), rz.ones([1 << 20])
        for step in range(3):
            rz.device.synchronize()
            x.add_(y)
            x[step] = x[step] + 5
            y = y * 2
        assert (x[:4].tolist(), y[0].item()) == ([12, 12, 12, 7], 8)


def row_program(seed):
    """Reductions along rows and the work between them, on enough rows to run as chains."""
    rng = np.random.default_rng(seed)
    shape = [(70, 70, 9), (260, 260), (6, 33, 515), (3, 20_000)][seed % 4]
    leaves = [
        rz.to_tensor(rng.normal(size=it), "float32", stop_gradient=False)
        for it in (shape, shape, shape[-1:])
    ]
    pool, weight = [it.clone() for it in leaves[:2]], leaves[2]
    index = rng.integers(0, shape[0], shape)
    # A GPU adds the gradients of equal indices in any order.
    index = rz.to_tensor(index if ON_CPU else index.argsort(0))
    for _ in range(10):
        x, y = (pool[it] for it in rng.integers(len(pool), size=2))
        peak = x.max(-1, keepdim=True)
        choices = [
            "F.softmax(x + y)",
            "F.layer_norm(x, shape[-1], weight) - y",
            "x.subtract_(peak) * 1",
            "(y - peak).flip(0) + x",
            "x - peak.flip(0)",
            "(x - peak).take_along_axis(index, 0)",
            "(x - peak) - (y - peak).mean(0)",
            "(x - peak).mean([-1, -2], keepdim=True) + y",
            "(x - peak).transpose([1, 0, *range(2, x.ndim)]).reshape(shape)",
        ]
        names = {"F": rz.nn.functional, "x": x, "y": y, "peak": peak}
        pool.append(
            eval(rng.choice(choices), {"weight": weight, "index": index, "shape": shape}, names)
        )
        del x, y, peak, names
        if len(pool) > 3:
            del pool[rng.integers(len(pool))]
        if rng.random() < 0.2:
            rz.device.synchronize()
    if seed % 3 == 0:
        return [it.numpy() for it in pool]
    sum((it * it).sum() for it in pool + leaves).backward()
    return [it.numpy() for it in (*pool, *(it.grad for it in leaves))]


@pytest.mark.parametrize("seed", range(48) if ON_CPU else SEEDS[: len(SEEDS) // 3])
def test_running_row_by_row_changes_no_bit(unfused, seed):
    with unfused:
        expected = row_program(seed)
    for ours, theirs in zip(row_program(seed), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def folds_of_views(shape, dtype):
    rng = np.random.default_rng(shape)
    values = (rng.normal(size=shape) * 100).astype(dtype)
    x = rz.to_tensor(values)
    turned = x.transpose([0, 2, 1])
    views = [
        (turned, values.swapaxes(1, 2)),
        (turned[:, 1:, ::-1], values.swapaxes(1, 2)[:, 1:, ::-1]),
        (turned[:, ::-1], values.swapaxes(1, 2)[:, ::-1]),
        ((x + 1).transpose([0, 2, 1]), (values + 1).swapaxes(1, 2)),
        (x[:, :1].expand(shape), np.broadcast_to(values[:, :1], shape)),
        (turned[:1].expand(turned.shape), values[[0] * shape[0]].swapaxes(1, 2)),
    ]
    return [
        (getattr(view, op)(axis).numpy(), getattr(array.astype("float64"), op)(axis))
        for view, array in views
        for op in ("sum", "max")
        for axis in (-1, None)
    ]


@pytest.mark.skipif(not ON_CPU, reason="only the CPU chooses how to fold by the layout")
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize(
    "shape", [(1, 515, 1100), (3, 1069, 40), (2, 77, 600), (2, 536, 70), (2, 5, 20_000)]
)
def test_folding_a_view_where_it_lies_changes_no_bit(unfused, shape, dtype):
    with unfused:
        copied = folds_of_views(shape, dtype)
    for (ours, exact), (theirs, _) in zip(folds_of_views(shape, dtype), copied, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
        np.testing.assert_allclose(ours, exact, 1e-6, 0.1 if dtype == "float32" else 1e-7)


def test_chained_kernels_are_right():
    values = np.random.default_rng(0).normal(size=(301, 257 if ON_CPU else 9))
    x, shifted = rz.to_tensor(values), values - values.max(1, keepdims=True)
    expected = np.exp(shifted) / np.exp(shifted).sum(1, keepdims=True)
    np.testing.assert_allclose(rz.nn.functional.softmax(x), expected, 1e-13)


def test_an_update_computes_its_value_before_it_writes():
    values = np.arange(3000)
    x = rz.to_tensor(values)
    rz.device.synchronize()
    x[1:] = x[:-1] * 2 + 1
    x[:] = x[rz.arange(2999, -1, -1)]
    np.testing.assert_array_equal(x, np.append(0, values[:-1] * 2 + 1)[::-1])


def test_a_deferred_result_takes_memory_only_when_it_is_used(tight):
    with tight:
        blanks = [rz.empty([1 << 20]) for _ in range(8)]
        rz.device.synchronize()
        alias = blanks[0].detach()
        blanks[0][1] = 5
        assert (alias[:3].tolist(), blanks[1].abs().max().item()) == ([0, 5, 0], 0)


def test_a_deferred_result_is_that_of_the_values_at_the_call():
    z = rz.to_tensor([1 + 2j, 3 + 4j])
    parts = z.real(), z.imag(), z.as_real()
    z.zero_()
    parts[0].add_(parts[1])
    assert [it.tolist() for it in parts] == [[3, 7], [2, 4], [[1, 2], [3, 4]]]

    x, seed = rz.zeros([2, 3]), rz.arange(6.0).reshape([3, 2])
    x.stop_gradient = False
    x.t().backward(seed)
    seed.scale_(10)
    x.t().backward(seed)
    assert x.grad.tolist() == [[0, 22, 44], [11, 33, 55]]


@pytest.mark.parametrize("drops_source", [False, True])
@pytest.mark.parametrize("is_pending", [False, True])
def test_complex_numbers_and_their_parts_share_a_value_until_one_is_written(
    is_pending, drops_source
):
    values = np.arange(6000, dtype="float32").reshape(-1, 2)
    numbers = values[:, 0] + 1j * values[:, 1]
    x = rz.to_tensor(values / 2) * 2
    if not is_pending:
        rz.device.synchronize()
    z, every_other = x.as_complex(), x[::2].as_complex()
    square, parts = z * z.conj(), z.as_real()
    x.add_(1)
    parts.scale_(2)
    total = x + parts
    if drops_source:
        del x, parts
    np.testing.assert_array_equal(total, 3 * values + 1)
    np.testing.assert_array_equal(z, numbers)
    np.testing.assert_array_equal(every_other, numbers[::2])
    np.testing.assert_allclose(square, abs(numbers) ** 2, rtol=1e-6)


def test_gradients_that_are_parts_of_another_keep_their_own_values():
    x, y = (rz.to_tensor(np.zeros((40, n), "float32"), stop_gradient=False) for n in (30, 50))
    values = np.arange(3200, dtype="float32").reshape(40, 80)
    seed = rz.to_tensor(values)
    rz.concat([x, y], 1).backward(seed)
    seed.scale_(2)
    y.grad.add_(1)
    rz.concat([y, x], 1).backward(seed)
    np.testing.assert_array_equal(x.grad, values[:, :30] + 2 * values[:, 50:])
    np.testing.assert_array_equal(y.grad, values[:, 30:] + 1 + 2 * values[:, :50])


def test_a_saved_result_of_transposed_operands_gives_the_right_gradients():
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 50, 70))
    x = rz.to_tensor(a, stop_gradient=False)
    y = x.t().astype("float32").exp()
    (first,) = rz.grad(y, x, rz.to_tensor(b.T, "float32"), create_graph=True)
    (second,) = rz.grad((first * x).sum(), x)
    np.testing.assert_allclose(y, np.exp(a).T, 1e-6)
    np.testing.assert_allclose(first, b * np.exp(a), 1e-6)
    np.testing.assert_allclose(second, b * np.exp(a) * (1 + a), atol=1e-6)


@pytest.mark.parametrize("order", [(2, 0, 1), (1, 2, 0), (2, 1, 0)])
@pytest.mark.parametrize("axis", range(3))
def test_transposed_work_takes_a_broadcast_operand(order, axis):
    rng = np.random.default_rng(0)
    a = rng.integers(1, 9, (17, 30, 41)).astype("float32")
    turned = a.transpose(order)
    b = 2 ** rng.integers(0, 3, turned.shape).astype("float32").take([0], axis)
    x, y = (rz.to_tensor(it, stop_gradient=False) for it in (a, b))
    quotient = x.transpose(order) / y  # whose gradient reads the result
    rz.device.synchronize()
    shifted, is_less = quotient - y, y < quotient
    shifted.backward(rz.to_tensor(turned))
    np.testing.assert_array_equal(shifted, turned / b - b, strict=True)
    np.testing.assert_array_equal(is_less, b < turned / b, strict=True)
    np.testing.assert_array_equal(x.grad.transpose(order), turned / b)
    np.testing.assert_array_equal(y.grad, -(turned**2 / b**2 + turned).sum(axis, keepdims=True))


def test_work_on_transposed_tensors_gives_ordinary_tensors():
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 260, 270)).astype("float32")
    x, y = rz.to_tensor(a, stop_gradient=False), rz.to_tensor(b)
    total = x.t() * y.t()
    rz.device.synchronize()
    later, mixed, written = total * total + 1, total + y.t().clone(), y.t() * 2
    y.zero_()
    written.reshape([-1])[1] = 99
    written.add_(written)
    both = total.detach() - total
    later.backward(rz.to_tensor(b).t())

    doubled = b.T * 4
    doubled[0, 1] = 198
    expected = (a * b).T, (a * b).T ** 2 + 1, (a * b + b).T, doubled, 0 * a.T, 2 * a * b**3
    for ours, theirs in zip((total, later, mixed, written, both, x.grad), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.skipif(not ON_CPU, reason="the client decides this, whatever the device")
@pytest.mark.parametrize(
    "program",
    [
        "y = x.clone(); del x, y",
        "y = x.clone(); del y, x",
        "y = x.real(); del x, y",
        "y = x.clone(); y.add_(1); sync(); del x; y.detach(); del y",
        "y = x.real(); y.sum(); del x; sync(); del y",
        "y = rz.empty_like(x); del x",
        "y = rz.empty_like(x); del x; y.sum(); sync(); del y",
    ],
)
def test_large_memory_is_freed_without_another_call(program):
    with Daemon() as daemon, daemon.connect():
        names = {"rz": rz, "sync": rz.device.synchronize, "x": rz.ones([1 << 22], "complex64")}
        rz.device.synchronize()
        exec(program, names)
        with Wire(daemon) as admin:
            eventually(lambda: admin.ask(status={}).report.memory_in_use < 1 << 20)

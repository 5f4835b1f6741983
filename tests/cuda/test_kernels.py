"""Kernels at the sizes where they change their method, and what the real NVRTC makes of them."""

import os
import re
import subprocess

import numpy as np
import pytest

import rankzero as rz
import rankzero.nn.functional as F
from support.daemons import BUILD, Daemon
from support.simulator import needs_cuda, needs_simulator

pytestmark = needs_cuda


def integers(shape, dtype, top=100):
    return np.random.default_rng(3).integers(-top, top, shape).astype(dtype)


@pytest.mark.parametrize(
    "shape", [(5, 1), (300, 7), (131, 18), (3, 1024), (2, 4352), (3, 4353), (2, 9001), (1, 40001)]
)
@pytest.mark.parametrize(("dtype", "top"), [("int32", 20), ("int32", 10**9), ("int64", 999)])
def test_sorts_are_stable_within_and_across_tiles(shape, dtype, top):
    values = integers(shape, dtype, top)
    values[:, ::3] = np.iinfo(dtype).max  # as the padding is
    x, order, n = rz.to_tensor(values), values.argsort(1, kind="stable"), shape[1]
    np.testing.assert_array_equal(rz.argsort(x, 1, stable=True), order)
    np.testing.assert_array_equal(x.sort(1), np.sort(values))
    for k in {1, min(17, n), min(18, n), n // 7 + 1, n // 2 + 1, n}:
        np.testing.assert_array_equal(x.kthvalue(k)[1], order[:, k - 1])
        np.testing.assert_array_equal(x.topk(k, largest=False)[1], order[:, :k])


@pytest.mark.parametrize("n", [31, 512, 513, 20001])
@pytest.mark.parametrize("least", [-100, 0, 98])
def test_true_elements_are_found_across_parts(n, least):
    values = integers(n, "int32")
    np.testing.assert_array_equal(
        rz.nonzero(rz.to_tensor(values) >= least), np.argwhere(values >= least)
    )


@pytest.mark.parametrize(("places", "width"), [(1, 1), (8, 1), (100, 3), (1024, 4), (1025, 4)])
@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_many_updates_of_few_places_all_count(places, width, dtype):
    updates = integers((70 * places + 9000, width), dtype)
    index = np.random.default_rng(0).integers(0, places, (len(updates), 1))
    expected = integers((places, width), dtype)
    result = rz.scatter_nd_add(*map(rz.to_tensor, (expected, index, updates)))
    np.add.at(expected, index[:, 0], updates)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("shape", [(8209, 1024), (4099, 1031)])
def test_a_map_in_batches_covers_every_position(shape):
    values = integers(shape, "int32")
    x = rz.to_tensor(values)
    np.testing.assert_array_equal(x * x[0], values * values[0])
    x.add_(rz.to_tensor(1, "int32"))
    np.testing.assert_array_equal(x, values + 1)


@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize("shape", [(3, 5004), (70, 4099), (1031, 6)])
def test_a_fold_in_batches_covers_every_position(shape, axis):
    values = integers(shape, "float32", 10)
    x = rz.to_tensor(values)
    np.testing.assert_array_equal((x * x[0]).sum(axis), (values * values[0]).sum(axis))


@pytest.mark.parametrize(
    "shape", [(9, 32, 1), (9, 33, 1), (3, 129, 1), (3, 2049, 1), (1, 70001, 1), (2, 1100, 3)]
)
def test_scans_carry_across_lanes_and_parts(shape):
    values = integers(shape, "int64")
    np.testing.assert_array_equal(rz.to_tensor(values).cumsum(1), values.cumsum(1))


@pytest.mark.parametrize(
    ("shape", "order"),
    [((67, 131), (1, 0)), ((3, 45, 37), (0, 2, 1)), ((19, 7, 35), (2, 1, 0)), ((300, 16), (1, 0))],
)
def test_tiles_cover_a_transposed_load_and_store(shape, order):
    values = integers(shape, "float32")
    x, expected = rz.to_tensor(values), values.transpose(order)
    turned = x.transpose(order) + 1
    np.testing.assert_array_equal(turned, expected + 1)
    x.transpose(order)[...] = turned
    np.testing.assert_array_equal(x, values + 1)


@pytest.mark.parametrize("dtype", ["int16", "float64"])
def test_tiles_take_any_width_and_direction(dtype):
    values = integers((2, 70, 77), dtype)
    x = rz.to_tensor(values)
    np.testing.assert_array_equal(
        x[0, 1:].T - x[1, 1:, ::-1].T, values[0, 1:].T - values[1, 1:, ::-1].T
    )


def test_operands_that_find_no_room_for_a_tile_are_read_in_place():
    values = integers((12, 65, 66), "float32")
    x = rz.to_tensor(values)
    np.testing.assert_array_equal(sum(x[i].T for i in range(12)), values.sum(0).T)


@pytest.mark.skipif(not os.environ.get("RANKZERO_TEST_FULL"), reason="it takes 2 GiB")
def test_indices_past_32_bits():
    values = integers((65, 64), "int8")
    x = rz.ones([65, 1 << 25], "int8")[:, -64:]
    x[...] = rz.to_tensor(values)
    np.testing.assert_array_equal(x.T + 1, values.T + 1)
    np.testing.assert_array_equal(x.max(0), values.max(0))
    np.testing.assert_array_equal(x // x.max(1, keepdim=True), values // values.max(1)[:, None])


def check_kernels(*arguments):
    """Runs without the stand-ins, which come first on the loader's path."""
    real = {**os.environ, "LD_LIBRARY_PATH": os.environ["LD_LIBRARY_PATH"].partition(":")[2]}
    command = [BUILD / "cuda_sim/check_kernels", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=real, check=False)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """Gives the source and the PTX of an expression's last kernel, which must not spill."""
    directory = tmp_path_factory.mktemp("kernels")
    settings = {"XDG_CACHE_HOME": str(directory), "RANKZERO_SIM_DIRECTORY": str(directory)}

    def compile_one(expression, dtype):
        with own:
            x, y = (rz.to_tensor(np.ones((128, 128), dtype)) for _ in range(2))
            names = {"F": F, "x": x, "y": y, "row": rz.to_tensor(np.ones(128, dtype))}
            names["result"] = eval(expression, names)
            rz.device.synchronize()
        path = max(directory.glob("*.cu"), key=lambda it: int(it.stem.split("-")[-1]))
        result = check_kernels("--ptx", path)
        assert result.returncode == 0, result.stderr
        source = path.read_text()
        for it in directory.glob("*.cu"):
            it.unlink()
        return source, result.stdout

    with Daemon(env=settings) as daemon:
        own = daemon.connect()
        yield compile_one


@needs_simulator
@pytest.mark.parametrize(
    ("expression", "dtype", "loads", "stores", "shuffles"),
    [
        ("x + y", "float32", 2, 1, False),
        ("x + y", "float64", 2, 1, False),
        ("x * row", "float16", 2, 1, False),
        ("x.T + y", "float32", 2, 1, False),
        ("x.T + y", "float16", 2, 1, False),
        ("(x * y).sum()", "float32", 2, 0, True),
        ("x.sum(0)", "float32", 1, 0, True),
        ("x.max(1)", "float32", 1, 0, True),
        ("x.cumsum(1)", "float32", 1, 1, True),
        ("F.softmax(x)", "float32", 1, 1, True),
    ],
)
def test_compiled_kernels_move_16_bytes_at_a_time(
    compiled, expression, dtype, loads, stores, shuffles
):
    source, ptx = compiled(expression, dtype)
    wide = r"\.global(?:\.nc|\.wb)?\.(?:v4\.[a-z]32|v2\.[a-z]64)"
    assert len(re.findall("ld" + wide, ptx)) >= loads
    assert len(re.findall("st" + wide, ptx)) >= stores
    assert ("shfl.sync" in ptx) == shuffles
    assert ".local" not in ptx
    assert bool(re.search(r"\.shared.*tile\d", ptx)) == (".T" in expression)
    if "cumsum" not in expression:
        assert "typedef i32 Index" in source
        assert not re.search(r"(div|rem)\.[su]64", ptx)


@needs_simulator
def test_a_chain_keeps_its_temporaries_out_of_device_memory(compiled):
    _, ptx = compiled("F.softmax(x)", "float16")
    assert {it[-2:] for it in re.findall(r"(?:ld|st)\.global\S*", ptx)} == {"16"}
    assert "ld.shared.v4" in ptx
    assert "st.shared.v4" in ptx


@needs_simulator
def test_a_bad_kernel_is_found_among_good_ones(compiled, tmp_path):
    source, _ = compiled("x - y", "float32")
    (tmp_path / "good.cu").write_text(source)
    (tmp_path / "bad.cu").write_text(
        source.replace("  stage0::run", "  int unused;\n  stage0::run")
    )
    result = check_kernels(tmp_path / "good.cu", tmp_path / "bad.cu")
    assert result.returncode == 1
    assert '"unused" was declared but never referenced' in result.stderr

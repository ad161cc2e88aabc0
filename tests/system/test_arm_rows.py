"""The dot instructions that only ARM has, in bundles that run under emulation."""

import re

import numpy as np
import pytest

from tests.support.daemon import relative_error, run
from tests.support.decoder_nodes import packed
from tests.support.emulation import emulate
from tests.support.models import onnxruntime_outputs, random_tensor, save_model
from tests.support.random_nodes import Dice
from tests.support.whole_layers import write_whole_layers
from tests.system.test_half import write_blocks

ARM = "llvm -mtriple=aarch64-linux-gnu -mattr=+neon,+dotprod,+fullfp16,+bf16,+i8mm -mtune="
FLOATS = ("float", "float", "MatMul")
HALF_ROWS = {"fmla": "rasp5", "bfdot": ARM + "cortex-a510", "bfmmla": ARM + "cortex-a720"}
FREE = [False, pytest.param(True, marks=pytest.mark.long)]


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    return emulate("aarch64", "max", tmp_path_factory.mktemp("bin"))


def emulated(board, path, inputs, *options):
    run("tensorc", path, *options, "-o", path.with_suffix(".bundle"))
    with board.daemon(path.with_suffix(".bundle")) as daemon:
        return daemon.infer(path.stem, inputs)


@pytest.mark.parametrize("free", FREE)
@pytest.mark.parametrize("target", [*HALF_ROWS.values(), ARM + "cortex-a55"])
def test_whole_numbers_come_out_exactly(board, tmp_path, target, free):
    path = tmp_path / "net.onnx"
    inputs = write_whole_layers(path, free)
    got = emulated(board, path, inputs, "--target", target, "--precision", "half")
    for name, y in onnxruntime_outputs(path, inputs).items():
        np.testing.assert_allclose(got[name], y, atol=1e-3, err_msg=name)


@pytest.mark.parametrize(
    "row", ["fmla", *(pytest.param(row, marks=pytest.mark.long) for row in ("bfdot", "bfmmla"))]
)
def test_a_network_stays_close_to_float32(board, tmp_path, row):
    path = tmp_path / "net.onnx"
    inputs = write_blocks(path)
    got = emulated(board, path, inputs, "--target", HALF_ROWS[row], "--precision", "half")
    assert 1e-4 < relative_error(got["y"], onnxruntime_outputs(path, inputs)["y"]) < 0.02


@pytest.mark.parametrize("free", FREE)
@pytest.mark.parametrize(
    "target",
    [ARM + "cortex-a720", ARM + "cortex-a55", pytest.param("ultra96", marks=pytest.mark.long)],
)
def test_bytes_come_out_exactly(board, tmp_path, target, free):
    path = tmp_path / "net.onnx"
    inputs = write_whole_layers(path, free, np.int8)
    got = emulated(board, path, inputs, "--target", target)
    for name, y in onnxruntime_outputs(path, inputs).items():
        np.testing.assert_array_equal(got[name], y, err_msg=name)


@pytest.mark.parametrize(
    "target",
    ["rasp5", *(pytest.param(t, marks=pytest.mark.long) for t in ("ultra96", ARM + "cortex-a720"))],
)
def test_weights_in_blocks_multiply_a_rounded_input(board, tmp_path, target):
    product = "com.microsoft.MatMulNBits<K = 64, N = 9, block_size = 32, accuracy_level = 4"
    text = f"""net (float[3, 64] x) => (float[3, 9] y, float[3, 9] z) {{
        y = {product}, bits = 8>(x, bytes, scales)
        z = {product}, bits = 4>(x, halves, scales, zero_points)
    }}"""
    dice, inputs = Dice(0), {"x": random_tensor(3, 64)}
    shapes = {"bytes": (9, 2, 32), "halves": (9, 2, 16), "zero_points": (9, 1)}
    weights = {name: packed(dice, *shape) for name, shape in shapes.items()}
    path = save_model(tmp_path / "net.onnx", text, scales=dice.reals(9, 2), **weights)
    got = emulated(board, path, inputs, "--target", target)
    for name, y in onnxruntime_outputs(path, inputs).items():
        assert relative_error(got[name], y) < 1e-5, name


@pytest.mark.parametrize(
    ("target", "precision", "dtype", "instruction"),
    [
        ("rasp5", "fp32", np.float32, "fmla.4s"),
        ("rasp4b64", "half", np.float32, "fmla.4s"),
        ("rasp5", "half", np.float32, "fmla.8h"),
        (ARM + "cortex-a510", "half", np.float32, "bfdot.4s"),
        (ARM + "cortex-a720", "half", np.float32, "bfmmla.4s"),
        (ARM + "cortex-a720", "fp32", np.int8, "smmla.4s"),
        (ARM + "generic", "half", np.float32, "fmla.8h"),
        (ARM + "generic", "fp32", np.int8, "sdot.4s"),
    ],
)
def test_the_family_chooses_the_row(tmp_path, target, precision, dtype, instruction):
    kind, result, op = ("int8", "int32", "MatMulInteger") if dtype == np.int8 else FLOATS
    text = f"net ({kind}[8, 64] x) => ({result}[8, 32] y) {{ y = {op}(x, w) }}"
    path = save_model(tmp_path / "net.onnx", text, w=random_tensor(64, 32).astype(dtype))
    options = ["--target", target, "--precision", precision, "--emit", "asm"]
    used = re.findall(r"(fmla|\w+dot|\w+mmla)\s+v\d+(\.\w+)", run("tensorc", path, *options).stdout)
    assert {"".join(parts) for parts in used} == {instruction}


def test_float16_products_need_the_precision(tmp_path):
    text = "net (float16[8, 64] x) => (float16[8, 32] y) { y = MatMul(x, w) }"
    path = save_model(tmp_path / "net.onnx", text, w=random_tensor(64, 32).astype(np.float16))
    options = ["--target", "rasp5", "--disable-pass", "widen-float16", "--emit", "asm"]
    assert set(re.findall(r"fmla\s+v\d+\.(\w+)", run("tensorc", path, *options).stdout)) == {"4s"}


def test_a_long_sum_passes_the_range_and_precision_of_float16(board, tmp_path):
    text = "net (float[2, 4096] x) => (float[2, 8] y) { y = MatMul(x, w) }"
    path = save_model(tmp_path / "net.onnx", text, w=np.full((4096, 8), 8, np.float32))
    inputs = {"x": np.full((2, 4096), 8, np.float32)}
    got = emulated(board, path, inputs, "--target", "rasp5", "--precision", "half")
    np.testing.assert_array_equal(got["y"], 4096 * 64)


@pytest.mark.parametrize(("dtype", "side"), [(np.float32, 7), (np.int8, 14)])
def test_the_late_layers_weights_do_not_grow_for_a_board(tmp_path, dtype, side):
    kind, result, op = (
        ("int8", "int32", "ConvInteger") if dtype == np.int8 else (*FLOATS[:2], "Conv")
    )
    shape = f"[1, 256, {side}, {side}]"
    text = f"net ({kind}{shape} x) => ({result}{shape} y) {{ y = {op}<pads = [1, 1, 1, 1]>(x, w) }}"
    path = save_model(tmp_path / "net.onnx", text, w=random_tensor(256, 256, 3, 3).astype(dtype))
    run("tensorc", path, "--target", "rasp4b64", "-o", tmp_path / "net.bundle")
    assert (tmp_path / "net.bundle").stat().st_size < 1.5 * path.stat().st_size

"""A model with free dimensions is ready when one program takes them all, and nobody waits."""

import re
import time
import uuid
from pathlib import Path

import numpy as np
import pytest

from tests.support.daemon import Daemon, refusal, relative_error, run
from tests.support.models import onnxruntime_session, random_tensor, save_model, set_free
from tests.support.quantize import quantize_model
from tests.support.service import MeddledCompiler, mark_of, save_marked
from tests.support.tflite import Model
from tests.support.vta import vta_section

WAITS, KERNELS = "tensord_compile_waits_total", "tensord_kernels_compiled_total"
MODELS = {
    "join": "(float[A, B] x, float[C, D] z) => (float[E, F] y) { y = Concat<axis = 0>(x, z) }",
    "add": "(float[A] x, float[B] z) => (float[C] y) { y = Add(x, z) }",
    "branch": """(bool adds, float[A] x, float[B] z) => (float[C] y) {
        y = If(adds) <then_branch = g () => (float[D] sum) { sum = Add(x, z) },
                      else_branch = g () => (float[E] negated) { negated = Neg(z) }> }""",
    "ones": """(int64[2] size) => (float[A, B] y) {
        y = ConstantOfShape<value = float[1] {1}>(size) }""",
    "outer": "(float[A, 1] x, float[1, B] z) => (float[A, B] y) { y = Mul(x, z) }",
    "peak": """(float[A, 1] x, float[1, B] z) => (float[A] y) {
        products = MatMul(x, z)
        shares = Softmax(products)
        y = ReduceMax<axes = [1], keepdims = 0>(shares) }""",
    "twice": "(float[N] x) => (float[N] y) { y = Add(x, x) }",
    "stream": """(float[N] x, float[P] past) => (float[Q] present, float total) {
        present = Concat<axis = 0>(past, x)
        total = ReduceSum<keepdims = 0>(present) }""",
}


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    models = {
        name: {"path": save_model(folder / f"{name}.onnx", f"g {text}")}
        for name, text in MODELS.items()
    }
    models["stream"] |= {"state": {"past": "present"}}
    config = {"listen": {"shared_memory": True}, "limits": {"max_tensor": "1MiB"}, "models": models}
    with Daemon(config=config) as daemon:
        yield daemon


@pytest.fixture
def no_compile(daemon):
    before = daemon.metric(WAITS), daemon.metric(KERNELS)
    yield
    assert (daemon.metric(WAITS), daemon.metric(KERNELS)) == before


@pytest.fixture
def compiler(tmp_path):
    return MeddledCompiler(tmp_path / "bin")


def test_every_shape_is_served_at_once(daemon, no_compile):
    for above, below, width in [(1, 1, 1), (3, 0, 17), (0, 0, 2), (2, 5, 0), (40, 9, 33)]:
        x, z = ramp(above, width), -ramp(below, width)
        y = daemon.infer("join", {"x": x, "z": z})["y"]
        np.testing.assert_array_equal(y, np.concatenate([x, z]), strict=True)
    shapes = {"general": True, "reason": None, "specialised": [], "pending": []}
    assert daemon.models["join"]["shapes"] == shapes
    assert (
        "shapes: general, 0 specialised"
        in run("tensorctl", "--socket", daemon.socket, "status").stdout
    )


def test_a_broken_guard_names_the_inputs_and_dimensions(daemon, no_compile):
    for cause in ["x[1]", "z[1]", "3", "4"]:
        with refusal(400, cause):
            daemon.infer("join", {"x": ramp(2, 3), "z": ramp(2, 4)})


def test_only_a_request_that_breaks_an_assumption_waits(daemon):
    waits = daemon.metric(WAITS)
    for left, right, waited in [(5, 5, 0), (1, 5, 1), (1, 5, 1), (7, 7, 1)]:
        y = daemon.infer("add", {"x": ramp(left) + 1, "z": ramp(right)})["y"]
        np.testing.assert_array_equal(y, ramp(left) + 1 + ramp(right), strict=True)
        assert daemon.metric(WAITS) == waits + waited
    shapes = daemon.models["add"]["shapes"]
    assert shapes["general"] and shapes["specialised"] == [{"x": [1], "z": [5]}]
    assert "need a program of their own" in shapes["reason"] and "x[0]" in shapes["reason"]
    with refusal(400, "x[0] is 2, but must broadcast with z[0], which is 5"):
        daemon.infer("add", {"x": ramp(2), "z": ramp(5)})


def test_an_assumption_within_a_branch_counts_only_if_that_runs(daemon):
    waits, inputs = daemon.metric(WAITS), {"x": ramp(1) + 2, "z": ramp(4)}
    for adds, want, waited in [
        (False, -ramp(4), 0),
        (True, ramp(4) + 2, 1),
        (True, ramp(4) + 2, 1),
    ]:
        y = daemon.infer("branch", inputs | {"adds": np.array(adds)})["y"]
        np.testing.assert_array_equal(y, want, strict=True)
        assert daemon.metric(WAITS) == waits + waited


def test_a_size_beyond_the_limit_fails_only_its_request(daemon, no_compile):
    with refusal(400, "limits.max_tensor"):
        daemon.infer("outer", {"x": ramp(1000, 1), "z": ramp(1, 1000)})
    # What lies between the inputs and the outputs may take up to 1 GiB, however low the limit is.
    assert daemon.infer("peak", {"x": ramp(1000, 1), "z": ramp(1, 1000)})["y"].shape == (1000,)
    with refusal(400, "limits.max_tensor"):
        daemon.infer("peak", {"x": ramp(50000, 1), "z": ramp(1, 50000)})
    for size in [1000, 1 << 31, 1 << 62]:
        with refusal(400, ""):
            daemon.infer("ones", {"size": np.array([size, size])})
    y = daemon.infer("ones", {"size": np.array([2, 3])})["y"]
    np.testing.assert_array_equal(y, np.ones((2, 3), np.float32), strict=True)


@pytest.mark.parametrize("reduction", ["ReduceSum", "ReduceMax"])
def test_a_size_that_is_only_reduced_meets_the_limit_too(tmp_path, reduction):
    text = f"""net (int64 n) => (int64 y) {{
        all = Range(zero, n, one)
        y = {reduction}<keepdims = 0>(all)
    }}"""
    path = save_model(tmp_path / "m.onnx", text, zero=np.array(0), one=np.array(1))
    with Daemon(path) as daemon:
        with refusal(400, "limits.max_tensor"):
            daemon.infer("m", {"n": np.array(1 << 32)})
        assert daemon.infer("m", {"n": np.array(2)})["y"] == 1


def test_a_refusal_gives_the_least_extent(tmp_path):
    text = "net (float[1, 1, n] x) => (float[1, 1, m] y) { y = Conv(x, w) }"
    path = save_model(tmp_path / "m.onnx", text, w=ramp(1, 1, 10))
    with Daemon(path) as daemon:
        with refusal(400, "x[2] is 9, but must be at least 10"):
            daemon.infer("m", {"x": ramp(1, 1, 9)})
        assert daemon.infer("m", {"x": ramp(1, 1, 10)})["y"].shape == (1, 1, 1)


def test_state_grows_along_a_sequence(daemon, no_compile):
    seen = np.zeros(1, np.float32)
    for step in range(40):
        x = ramp(step % 3) + step
        seen = np.concatenate([seen, x])
        outputs = daemon.infer("stream", {"x": x}, sequence_id=1, sequence_start=not step)
        np.testing.assert_array_equal(outputs["present"], seen, strict=True)
        assert outputs["total"] == seen.sum()


@pytest.mark.parametrize(
    ("model", "given", "want"),
    [
        ("twice", {"name": "x", "datatype": "FP32", "shape": [6], "data": [0.5] * 6}, [6]),
        ("ones", {"name": "size", "datatype": "INT64", "shape": [2], "data": [2, 3]}, [2, 3]),
    ],
)
def test_outputs_in_shared_memory(daemon, no_compile, model, given, want):
    def infer(room):
        span = {"shared_memory_region": "r", "shared_memory_byte_size": room}
        request = {"inputs": [given], "outputs": [{"name": "y", "parameters": span}]}
        return daemon.post(f"/v2/models/{model}/infer", request)["outputs"][0]["shape"]

    path = Path("/dev/shm") / f"tensord-test-{uuid.uuid4().hex}"
    path.write_bytes(bytes(256))
    try:
        daemon.post(
            "/v2/systemsharedmemory/region/r/register", {"key": path.name, "byte_size": 256}
        )
        with refusal(400, "it takes 24 bytes"):
            infer(20)
        assert not any(path.read_bytes())
        assert infer(256) == want
        assert np.fromfile(path, np.float32).tolist() == [1] * 6 + [0] * 58
    finally:
        daemon.post("/v2/systemsharedmemory/unregister")
        path.unlink()


def test_a_loop_that_runs_away_fails_only_its_request(tmp_path):
    text = """g (int64 turns, float[2] x) => (float[2] y) {
        y = Loop(turns, "", x) <body = g (int64 i, bool on, float[2] a) => (bool go, float[2] b) {
            go = Identity(on)
            b = Neg(a)
        }>
    }"""
    models = {"m": {"path": save_model(tmp_path / "m.onnx", text)}}
    with Daemon(config={"limits": {"max_iterations": 50}, "models": models}) as daemon:
        with refusal(400, "limits.max_iterations"):
            daemon.infer("m", {"turns": np.int64(60), "x": ramp(2)})
        assert daemon.infer("m", {"turns": np.int64(41), "x": ramp(2)})["y"].tolist() == [0, -1]


def test_a_profile_takes_the_shapes_that_came_last(tmp_path):
    text = "g (float[N, 8] x) => (float[N, 4] y) { y = MatMul(x, w) }"
    with Daemon(save_model(tmp_path / "m.onnx", text, w=ramp(8, 4))) as daemon:
        with refusal(400, "has not met any shapes"):
            daemon.post("/v2/models/m/profile")
        for rows in [3, 50, 3]:
            daemon.infer("m", {"x": ramp(rows, 8)})
            kernels = daemon.post("/v2/models/m/profile")["kernels"]
            assert sum(kernel["flops"] for kernel in kernels) == 2 * rows * 8 * 4


def test_the_usual_shape_follows_the_general_program(tmp_path, compiler):
    model = Model()
    x, y = model.input("float32", [1, 6], name="x"), model.tensor("float32", [1, 6], name="y")
    model.graph.tensors[x.index].shapeSignature = [-1, 6]
    model.node("NEG", [x], [y])
    model.output(y)
    path = model.save(tmp_path / "m.tflite")
    options = {"programs": compiler.folder, "cache": tmp_path / "cache", "wait": False}
    usual, hang = [{"x": [1, 6]}], compiler.folder / "hang"
    hang.write_text("x=1x6")
    with Daemon(path, **options) as daemon:
        daemon.wait_for(lambda: compiler.calls("x=1x6"), 60)
        for batch in [1, 2]:
            assert np.array_equal(daemon.infer("m", {"x": ramp(batch, 6)})["y"], -ramp(batch, 6))
        assert daemon.models["m"]["shapes"]["pending"] == usual
        hang.unlink()
        daemon.wait_for(lambda: daemon.models["m"]["shapes"]["specialised"] == usual, 60)
        assert daemon.metric(WAITS) == 0
    with Daemon(path, **options) as daemon:
        shapes = daemon.wait_for(lambda: daemon.models["m"].get("shapes"), 60)
        assert shapes["specialised"] == usual and compiler.calls("x=1x6") == 1


def test_a_swap_an_idle_unload_and_a_restart_need_no_shape_compiled(tmp_path, compiler):
    path = save_marked(tmp_path / "m.onnx", 2, length="N")
    config = {"models": {"m": {"path": path, "idle_unload": "50ms"}}}
    options = {"config": config, "programs": compiler.folder, "cache": tmp_path / "cache"}
    with Daemon(**options) as daemon:
        assert mark_of(daemon, length=9) == 2
        save_marked(path, 3, length="N")
        daemon.reload()
        assert mark_of(daemon, length=9) == mark_of(daemon, length=10) == 3
        daemon.wait_for(lambda: not daemon.models["m"]["specialisations"], 60)
        assert mark_of(daemon, length=11) == 3 and daemon.metric(WAITS) == 0
    with Daemon(**options) as daemon:
        assert mark_of(daemon, length=12) == 3
    assert (compiler.calls("--only-general"), compiler.calls("--shape")) == (2, 0)


def test_a_version_that_refuses_the_shapes_in_use_is_not_swapped_in(tmp_path):
    path = save_model(tmp_path / "m.onnx", f"g {MODELS['join']}")
    inputs = {"x": ramp(2, 3), "z": ramp(1, 3)}
    with Daemon(path) as daemon:
        daemon.infer("m", inputs)
        save_model(path, f"g {MODELS['join']}".replace("axis = 0", "axis = 1"))
        assert "fails on the shapes in use" in daemon.reload()["models"]["m"]["error"]
        assert daemon.infer("m", inputs)["y"].shape == (3, 3)


def test_that_a_model_has_no_general_program_is_remembered(tmp_path, compiler):
    path = save_model(tmp_path / "m.onnx", "g (float[] x) => (float[] y) { y = Neg(x) }")
    for waits in [1, 0]:
        with Daemon(path, programs=compiler.folder, cache=tmp_path / "cache") as daemon:
            shapes = daemon.models["m"]["shapes"]
            assert not shapes["general"] and 'how many dimensions input "x"' in shapes["reason"]
            np.testing.assert_array_equal(daemon.infer("m", {"x": ramp(2, 3)})["y"], -ramp(2, 3))
            assert daemon.metric(WAITS) == waits
    assert compiler.calls("--only-general") == 1


def test_a_crash_of_the_general_compile_is_not_remembered(tmp_path, compiler):
    path = save_marked(tmp_path / "m.onnx", 2, length="N")
    options = {"programs": compiler.folder, "cache": tmp_path / "cache"}
    with compiler.misbehaving("crash", "only-general"), Daemon(path, **options) as daemon:
        assert "the compiler crashed" in daemon.models["m"]["shapes"]["reason"]
        assert mark_of(daemon, length=5) == 2
    with Daemon(path, **options) as daemon:
        assert daemon.models["m"]["shapes"]["general"]


def test_a_shape_that_keeps_coming_is_specialised_while_nobody_waits(tmp_path, compiler):
    text = """g (float[N, 1024] x) => (float[N, 1] y) {
        wide = MatMul(x, w)
        y = ReduceMax<axes = [1]>(wide)
    }"""
    path = save_model(tmp_path / "m.onnx", text, w=random_tensor(1024, 8192))
    inputs = {"x": random_tensor(100, 1024, seed=1)}
    want = onnxruntime_session(path)(inputs)["y"]

    def ask_until(condition):
        while not condition():
            for _ in range(10):
                for name in ["m", "plain"]:
                    assert relative_error(daemon.infer(name, inputs)["y"], want) < 1e-5
            assert time.monotonic() < deadline, daemon.log

    config = {"models": {"m": {"path": path}, "plain": {"path": path, "specialise": False}}}
    with Daemon(config=config, programs=compiler.folder, cache=tmp_path / "cache") as daemon:
        for rows in range(1, 80):
            daemon.infer("m", {"x": inputs["x"][:rows]})
        time.sleep(0.3)
        assert not compiler.calls("--shape")
        memory, deadline = daemon.models["m"]["memory_bytes"], time.monotonic() + 120
        with compiler.misbehaving("hang", "x=100x1024"):
            ask_until(lambda: time.sleep(0.25) or compiler.calls("--shape"))
            assert daemon.models["m"]["shapes"]["pending"] == [{"x": [100, 1024]}]
            assert relative_error(daemon.infer("m", inputs)["y"], want) < 1e-5
        daemon.wait_for(lambda: daemon.models["m"]["specialisations"] == 2, 60)
        assert daemon.models["m"]["memory_bytes"] < memory * 1.1
        ask_until(lambda: not daemon.models["m"]["shapes"]["pending"])

        verdict = re.search(r'"m" (keeps|drops) a specialisation for x \[100, 1024\]', daemon.log)
        kept = [{"x": [100, 1024]}] if verdict[1] == "keeps" else []
        assert daemon.models["m"]["shapes"]["specialised"] == kept
        assert daemon.models["plain"]["specialisations"] == 1
        assert (compiler.calls("--shape"), daemon.metric(WAITS)) == (1, 0)


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantized")
    text = "g (float[1, 16, 8, 8] x) => (float[1, 16, 8, 8] y) { y = Conv<pads=[1,1,1,1]>(x, w) }"
    real = save_model(folder / "real.onnx", text, w=random_tensor(16, 16, 3, 3))
    return set_free(quantize_model(real, folder / "m.onnx"), x=[3], y=[3])


def test_the_cpu_stands_in_for_a_device_that_needs_fixed_shapes(quantized, tmp_path):
    models = {
        "cpu": {"path": quantized, "target": "cpu"},
        "vta": {"path": quantized, "target": "vta"},
        "strict": {"path": quantized, "target": "vta", "fallback": False},
    }
    inputs = {"x": random_tensor(1, 16, 8, 5)}
    with Daemon(config={"vta": vta_section(tmp_path), "models": models}) as daemon:
        want, shapes = daemon.infer("cpu", inputs), daemon.models["vta"]["shapes"]
        assert shapes["general"] and "the CPU serves each shape until" in shapes["reason"]
        np.testing.assert_equal(daemon.infer("vta", inputs), want)
        daemon.wait_for(lambda: daemon.models["vta"]["shapes"]["specialised"], 60)
        np.testing.assert_equal(daemon.infer("vta", inputs), want)
        assert daemon.models["vta"]["kernels"]["vta"] == 1 and daemon.metric(WAITS) == 0

        models["vta"]["idle_unload"] = "50ms"
        daemon.reload({"vta": vta_section(tmp_path), "models": models})
        daemon.wait_for(lambda: not daemon.models["vta"]["specialisations"], 60)
        kernels = daemon.post("/v2/models/vta/profile")["kernels"]
        assert "vta" in {kernel["device"] for kernel in kernels}

        assert "compiled on first use" in daemon.models["strict"]["shapes"]["reason"]
        np.testing.assert_equal(daemon.infer("strict", inputs), want)
        assert daemon.models["strict"]["kernels"]["vta"] == 1 and daemon.metric(WAITS) == 1


def test_the_status_says_why_such_a_device_takes_no_shape(quantized, tmp_path):
    models = {"net": {"path": quantized, "target": "vta -model=sim_1x32_i8w8a32_15_16_18_17"}}
    gauge = 'tensord_model_device_error{model="net"}'
    with Daemon(config={"vta": vta_section(tmp_path), "models": models}) as daemon:
        assert daemon.metric(gauge) == 0
        daemon.infer("net", {"x": random_tensor(1, 16, 8, 5)})
        daemon.wait_for(lambda: daemon.metric(gauge) == 1, 60)
        status = daemon.models["net"]
    assert "vta" not in status["kernels"]
    assert status["device_error"].startswith("the device cannot take x [1, 16, 8, 5]: ")
    assert "but this one is sim_1x16" in status["device_error"]
    assert status["shapes"]["reason"] == status["device_error"]


def test_a_bundle_for_such_a_device_has_the_cpus_general_program(quantized, tmp_path):
    bundle = tmp_path / "net.bundle"
    assert "--shape" in run("tensorc", quantized, "--target", "vta", check=False).stderr
    run("tensorc", quantized, "--target", "vta", "--shape", "x=1x16x8x5", "-o", bundle)
    with Daemon(quantized, bundle) as daemon:
        for width, is_offloaded in [(5, True), (6, False)]:
            inputs = {"x": random_tensor(1, 16, 8, width)}
            np.testing.assert_equal(daemon.infer("net", inputs), daemon.infer("m", inputs))
            assert ("vta" in daemon.models["net"]["kernels"]) == is_offloaded

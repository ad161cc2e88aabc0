"""Whole models as C, built by the system's compiler and run with no part of ours."""

import re
import subprocess

import numpy as np
import pytest

from tests.support.daemon import ROOT, Daemon, run
from tests.support.models import DIGITS, onnxruntime_outputs, save_model

STRICT = ["-std=c11", "-pedantic-errors", "-Wall", "-Werror"]


def build(folder, main, source, optimisation="-O1"):
    (folder / "main.c").write_text(main)
    command = ["cc", *STRICT, optimisation, "main.c", source, "-lm", "-o", "program"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "program"


def run_as_c(folder, model, *options, inputs, optimisation="-O1"):
    """`inputs` are by name. Gives the complaint, or else the other parameters in order."""
    run("tensorc", model, *options, "--target", "c", "-o", folder / "model.c")
    found = re.findall(r"//   (\w+): (\w+)(\[.*\])", (folder / "model.h").read_text())
    tensors = {
        name: np.zeros([int(n) for n in re.findall(r"\d+", shape)], t) for name, t, shape in found
    }
    given = {"input_" + re.sub(r"\W", "_", name): value for name, value in inputs.items()}
    results = {name: value for name, value in tensors.items() if name not in given}
    lines = [f"void *{name} = malloc({value.nbytes});" for name, value in tensors.items()]
    lines += [
        f"if (!fread({name}, {value.nbytes}, 1, stdin)) abort();" for name, value in given.items()
    ]
    lines += [f"const char *bad = model_run({', '.join(tensors)}, malloc(MODEL_WORKSPACE_BYTES));"]
    lines += ["if (bad) return fputs(bad, stderr), 1;"]
    lines += [f"fwrite({name}, {value.nbytes}, 1, stdout);" for name, value in results.items()]
    main = '#include <stdio.h>\n#include <stdlib.h>\n#include "model.h"\nint main(void) {\n'
    program = build(folder, main + "\n".join(lines) + "}\n", "model.c", optimisation)

    data = b"".join(value.tobytes() for value in given.values())
    finished = subprocess.run([program], input=data, capture_output=True, timeout=600)
    if finished.returncode:
        return finished.stderr.decode()
    ends = np.cumsum([value.nbytes for value in results.values()])
    return [
        np.frombuffer(finished.stdout[end - like.nbytes : end], like.dtype).reshape(like.shape)
        for like, end in zip(results.values(), ends, strict=True)
    ]


def test_the_manuals_example_builds_and_runs(tmp_path):
    run("tensorc", DIGITS, "--target", "stm32H7xx", cwd=tmp_path)
    main = re.search(r"```c\n(.*?)```", (ROOT / "docs" / "targets.md").read_text(), re.DOTALL)[1]
    subprocess.run([build(tmp_path, main, "digits.c")], check=True)


LONG_CASES = "mlp lstm transformer resnet mobilenet_nhwc conv3d_resize sparse_dense onnx_import"


@pytest.mark.parametrize(
    ("name", "optimisation"),
    [
        ("inception", "-O0"),
        ("qnn_int8", "-O0"),
        *(pytest.param(name, "-O3", marks=pytest.mark.long) for name in LONG_CASES.split()),
    ],
)
def test_c_gives_tvms_outputs(test_data, tmp_path, name, optimisation):
    case = test_data / "tvm" / name
    inputs = {f.stem.removeprefix("input_"): np.load(f) for f in case.glob("input_*.npy")}
    options = ["--params", case / "model.params"]
    outputs = run_as_c(
        tmp_path, case / "graph.json", *options, inputs=inputs, optimisation=optimisation
    )
    for got, path in zip(outputs, sorted(case.glob("output_*.npy")), strict=True):
        np.testing.assert_allclose(got, np.load(path), 1e-4, 1e-5, strict=True)


@pytest.mark.long
@pytest.mark.parametrize("name", ["ad01_int8", "kws_ref_model", "vww_96_int8"])
def test_c_gives_the_daemons_bytes_for_int8_models(test_data, tmp_path, name):
    model = test_data / "models" / f"{name}.tflite"
    with Daemon(model) as daemon:
        (port,) = daemon.get(f"/v2/models/{name}")["inputs"]
        shape = [abs(extent) for extent in port["shape"]]
        inputs = {port["name"]: np.random.default_rng(0).integers(-128, 128, shape, np.int8)}
        (want,) = daemon.infer(name, inputs).values()
    (got,) = run_as_c(tmp_path, model, inputs=inputs)
    np.testing.assert_array_equal(got, want, strict=True)


def test_c_checks_indices_and_reports_lengths(tmp_path):
    text = """net (int64[3] i) => (int64[1, N] y) {
        picked = Gather(table, i)
        y = NonZero(picked)
    }"""
    model = save_model(tmp_path / "net.onnx", text, table=np.float32([0, 5, 0, 7]))
    y, length = run_as_c(tmp_path, model, inputs={"i": np.int64([3, 0, 1])})
    assert y[0, :length].tolist() == [0, 2]
    assert "index" in run_as_c(tmp_path, model, inputs={"i": np.int64([3, 0, 4])})


def test_c_runs_branches_and_loops(tmp_path):
    text = """net (float[4] x, float[4] z) => (float[] y, float[] seen)
      <int64 n = {90}, bool yes = {1}, float limit = {40}, float zero = {0}> {
        p, q, seen = Loop(n, yes, x, z) <body = b (int64 i, bool go, float[4] v, float[4] u)
                                          => (bool on, float[4] w, float[4] old, float[4] row) {
            w = Add(v, u)
            old = Identity(v)
            row = Neg(u)
            top = ReduceMax<keepdims = 0>(w)
            on = Less(top, limit)
        }>
        s = ReduceSum<keepdims = 0>(p)
        c = Greater(s, zero)
        t = Transpose(seen)
        y = If(c) <then_branch = a () => (float[] g) { g = Softmax<axis = 1>(t) },
                   else_branch = d () => (float[] e) { e = Concat<axis = 0>(t, t) }>
    }"""
    model = save_model(tmp_path / "net.onnx", text)
    for x in [np.float32([1, 2, 3, 4]), np.float32([1, -2, -3, 0])]:
        inputs = {"x": x, "z": x / 2}
        y, seen, rows, columns, rounds = run_as_c(tmp_path, model, inputs=inputs)
        want = onnxruntime_outputs(model, inputs)
        assert y.shape == (8, 90)
        np.testing.assert_allclose(y[:rows, :columns], want["y"], 1e-5, 1e-7, strict=True)
        np.testing.assert_array_equal(seen[:rounds], want["seen"], strict=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("net (float[n] x) => (float[n] y) { y = Neg(x) }", 'give --shape for "x"'),
        (
            "net (int64[1] s) => (float[n] y) { y = ConstantOfShape(s) }",
            "C needs a bound on each size",
        ),
    ],
)
def test_c_refuses_a_size_with_no_bound(tmp_path, text, cause):
    model = save_model(tmp_path / "net.onnx", text)
    assert cause in run("tensorc", model, "--target", "c", cwd=tmp_path, check=False).stderr

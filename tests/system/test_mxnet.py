"""Models that MXNet wrote give what MXNet computes. It has an environment of its own."""

import fcntl
import json
import os
import re
import subprocess

import numpy as np
import pytest

from tests.mxnet.rows import INPUTS, NEED_SIZES, ROWS
from tests.support.daemon import ROOT, Daemon, run

PYTHON = ROOT / ".venv-mxnet" / "bin" / "python"
TOLERANCE = 1e-4
GLUON = ["resnet_v1", "resnet_v2", "mobilenet_v1", "mobilenet_v2", "squeezenet", "densenet"]
SYMBOLIC = ["retinaface", "arcface", "old0", "old1"]
ZOO = [f"resnet{depth}_v{version}" for version in (1, 2) for depth in (18, 34, 50, 101, 152)]
ZOO += [f"mobilenet{v}{width}" for v in ("", "v2_") for width in (0.25, 0.5, 0.75, 1.0)]
ZOO += [f"densenet{depth}" for depth in (121, 161, 169, 201)]
ZOO += [f"vgg{depth}{norm}" for norm in ("", "_bn") for depth in (11, 13, 16, 19)]
ZOO += ["squeezenet1.0", "squeezenet1.1", "alexnet", "inceptionv3"]

pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="scripts/test installs MXNet")


def export(folder, *names):
    # MXNet's own kernels are the definition. oneDNN's refuse some of the rows.
    settings = {"MXNET_MKLDNN_ENABLED": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    settings["MXNET_STORAGE_FALLBACK_LOG_VERBOSE"] = "0"
    command = [PYTHON, "-m", "tests.mxnet.oracle", folder, *names]
    subprocess.run(command, cwd=ROOT, env=os.environ | settings, check=True, timeout=1200)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Made once for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "mxnet"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            folder.mkdir()
            export(folder, "rows", *GLUON, *SYMBOLIC)
    return folder


def sample(folder, name):
    """Its inputs and outputs."""
    with np.load(folder / f"{name}.npz") as saved:
        return [
            {key.removeprefix(side): saved[key] for key in saved if key.startswith(side)}
            for side in ("in:", "out:")
        ]


def error_of(got, want):
    """The largest difference, as a share of the largest value that is not an empty window's."""
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return np.inf
    got, want = got.astype(np.float64), want.astype(np.float64)
    return np.abs(got - want).max() / np.abs(want[want > -1e38]).max(initial=1e-30)


def errors_in(daemon, folder, name):
    inputs, want = sample(folder, name)
    got = daemon.infer(name, inputs)
    assert list(got) == list(want)
    return {output: error_of(got[output], want[output]) for output in want}


def bundle_for_sample(folder, name, destination):
    shapes = [f"{k}={'x'.join(map(str, v.shape))}" for k, v in sample(folder, name)[0].items()]
    options = [word for shape in shapes for word in ("--shape", shape)]
    bundle = destination / f"{name}.bundle"
    run("tensorc", folder / f"{name}-symbol.json", *options, "--no-general", "-o", bundle)
    return bundle


def row_of(name):
    return ROWS[int(re.match(r"row(\d+)", name)[1])]


def wrong_rows(errors):
    return {row_of(output): error for output, error in errors.items() if not error <= TOLERANCE}


def test_each_operator(exported, tmp_path):
    with Daemon(bundle_for_sample(exported, "rows", tmp_path)) as daemon:
        errors = errors_in(daemon, exported, "rows")
    assert len(errors) >= len(ROWS) and wrong_rows(errors) == {}


@pytest.mark.parametrize("name", GLUON)
def test_small_forms_of_gluons_networks(exported, tmp_path, name):
    with Daemon(bundle_for_sample(exported, name, tmp_path)) as daemon:
        assert np.max([*errors_in(daemon, exported, name).values()]) <= TOLERANCE


@pytest.mark.parametrize("name", SYMBOLIC)
def test_a_symbol_needs_no_shape(exported, name):
    with Daemon(config={"models": {name: {"path": exported / f"{name}-symbol.json"}}}) as daemon:
        assert np.max([*errors_in(daemon, exported, name).values()]) <= TOLERANCE
        assert daemon.metric("tensord_compile_waits_total") == 0


@pytest.mark.long
def test_each_operator_with_free_dimensions(tmp_path):
    export(tmp_path, "rows")
    path = tmp_path / "rows-symbol.json"
    symbol = json.loads(path.read_text())
    nodes = symbol["nodes"]
    for node in nodes:
        if node["name"] in INPUTS:
            node["attrs"] = {"__shape__": str([0] * len(INPUTS[node["name"]]))}
    symbol["heads"] = [h for h in symbol["heads"] if row_of(nodes[h[0]]["name"]) not in NEED_SIZES]
    path.write_text(json.dumps(symbol))
    inputs, want = sample(tmp_path, "rows")
    with Daemon(config={"models": {"rows": {"path": path}}}) as daemon:
        got = daemon.infer("rows", inputs)
        assert daemon.metric("tensord_compile_waits_total") == 0, daemon.models["rows"]["shapes"]
    assert len(got) > len(ROWS) - len(NEED_SIZES)
    assert wrong_rows({name: error_of(got[name], want[name]) for name in got}) == {}


@pytest.mark.long
@pytest.mark.parametrize("name", ZOO)
def test_gluons_zoo(tmp_path, name):
    export(tmp_path, name)
    with Daemon(config={"models": {name: {"path": tmp_path / f"{name}-symbol.json"}}}) as daemon:
        (error,) = errors_in(daemon, tmp_path, name).values()
    (tmp_path / f"{name}-0000.params").unlink()
    print(f"{name}: {error:.1e}")
    assert error <= TOLERANCE

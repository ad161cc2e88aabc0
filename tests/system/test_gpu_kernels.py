"""The GPU schedules and code generators: on PoCL, Oclgrind, a PTX emulator and ptxas."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import cuda
from tests.support.architectures import ARCHITECTURES, SHORTENED
from tests.support.daemon import ROOT, run
from tests.support.gpu import error_beside_cpu, oclgrind, pocl, run_kernel_tests

needs_toolkit = pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas is not installed")
# For each target that runs whole networks on this machine, what makes its environment in a folder.
BACK_ENDS = {"opencl": pocl}


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.fixture(scope="module")
def mock_cuda(tmp_path_factory):
    return cuda.MockCuda(tmp_path_factory.mktemp("cuda"))


@pytest.fixture(scope="module")
def network(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("network") / f"{request.param}.onnx"
    return path, (ARCHITECTURES | SHORTENED)[request.param](path)


@pytest.mark.parametrize(
    ("schedules", "layers"), [(range(1), range(0)), long(range(1, 8), range(6))]
)
def test_schedules_on_pocl(tmp_path, schedules, layers):
    run_kernel_tests("opencl", pocl(tmp_path), schedules=schedules, layers=layers)


@pytest.mark.parametrize(
    ("schedules", "layers"), [(range(1, 2), range(1, 2)), long(range(8, 24), range(10))]
)
def test_oclgrind_finds_no_race_or_bad_access(tmp_path, schedules, layers):
    result = run_kernel_tests("opencl", oclgrind(tmp_path), schedules=schedules, layers=layers)
    assert not result.stderr, result.stderr[:4000]


@pytest.mark.parametrize(
    ("target", "schedules", "layers"),
    [
        ("cuda -arch=sm_53", range(2, 4), range(1)),
        ("cuda -precision=fp16", range(0), range(1, 5)),
        long("cuda", range(24, 60), range(16)),
        long("cuda -arch=sm_72 -precision=fp16", range(0), range(24)),
    ],
)
def test_schedules_as_ptx(mock_cuda, target, schedules, layers):
    run_kernel_tests(target, mock_cuda.environment(), schedules=schedules, layers=layers)
    assert not mock_cuda.events("unit-tests")["leak"]


@pytest.mark.parametrize(
    "network", [*SHORTENED, "minilm", long("resnet18"), long("mobilenet_v2")], indirect=True
)
@pytest.mark.parametrize("target", BACK_ENDS)
def test_networks(network, tmp_path, target):
    assert error_beside_cpu(network, BACK_ENDS[target](tmp_path), target=target) < 1e-4


@pytest.mark.long
@pytest.mark.parametrize(
    ("arch", "precision", "tolerance"), [(90, "fp32", 1e-4), (87, "fp16", 1e-2)]
)
@pytest.mark.parametrize("network", ARCHITECTURES, indirect=True)
def test_networks_as_ptx(network, mock_cuda, arch, precision, tolerance):
    environment = mock_cuda.environment(arch=arch)
    assert error_beside_cpu(network, environment, target="cuda", precision=precision) < tolerance


@needs_toolkit
@pytest.mark.parametrize(
    ("arch", "units", "precision"),
    [(87, 8, "fp16"), long(87, 8, "fp32"), long(90, 132, "fp16"), long(90, 132, "fp32")],
)
@pytest.mark.parametrize("network", ARCHITECTURES, indirect=True)
def test_ptxas_needs_no_spills(network, tmp_path, arch, units, precision):
    source = tmp_path / "model.ptx"
    target = f"cuda -arch=sm_{arch} -compute_units={units} -precision={precision}"
    run("tensorc", network[0], "--target", target, "--emit", "ptx", "-o", source)
    command = ["ptxas", "-v", f"-arch=sm_{arch}", source, "-o", tmp_path / "model.cubin"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    stacks = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", report)
    assert stacks == [("0", "0")] * source.read_text().count(".entry")
    assert ("wmma.mma" in source.read_text()) == (precision == "fp16")


@needs_toolkit
def test_our_declarations_are_the_toolkits():
    headers = Path(shutil.which("ptxas")).resolve().parents[1] / "include"
    command = ["cc", "-fsyntax-only", f"-I{ROOT}", f"-I{headers}", "-include", "cuda.h"]
    subprocess.run([*command, cuda.FOLDER / "declarations.c"], check=True)

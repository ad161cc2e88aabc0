"""Other processors, under emulation: the whole product on AArch64, and bundles made for boards."""

import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from tests.support.bare_kernels import run_on_riscv
from tests.support.daemon import ROOT, Client, Daemon, UnixConnection, relative_error, run
from tests.support.emulation import emulate
from tests.support.general import GENERAL_MODELS, assert_agrees, general_bundle
from tests.support.models import onnxruntime_outputs, random_tensor, save_model
from tests.system.test_bundles import sections

long = pytest.mark.long
CORES = ["cortex-a53", "cortex-a76"]


@dataclass
class Case:
    path: Path
    inputs: dict
    want: np.ndarray

    def check(self, got):
        if self.want.dtype == np.float32:
            assert relative_error(got, self.want) < 1e-4
        else:
            assert len(np.unique(self.want)) > 1 and got.tobytes() == self.want.tobytes()

    def check_served_by(self, daemon):
        name = self.path.stem
        assert daemon.get("/status")["models"][name]["error"] is None
        self.check(next(iter(daemon.infer(name, self.inputs).values())))

    def compile(self, target, folder, *options):
        bundle = folder / f"{self.path.stem}.bundle"
        run("tensorc", self.path, "--target", target, "-o", bundle, *options)
        return bundle


def float_case(path, inputs):
    return Case(path, inputs, next(iter(onnxruntime_outputs(path, inputs).values())))


def integer_case(path):
    """The right answer is this machine's, which other tests hold against LiteRT's."""
    with Daemon(path) as daemon:
        [port] = daemon.get(f"/v2/models/{path.stem}")["inputs"]
        x = np.random.default_rng(0).integers(-64, 64, np.abs(port["shape"]), np.int8)
        [want] = daemon.infer(path.stem, {port["name"]: x}).values()
    return Case(path, {port["name"]: x}, want)


@pytest.fixture(scope="module")
def inverted_residual(tmp_path_factory):
    text = """net (float[1, 8, 10, 10] x) => (float[1, 8, 10, 10] y) {
        wide = Conv(x, expand)
        active = Sigmoid(wide)
        mixed = Conv<group = 24, pads = [1, 1, 1, 1]>(active, depthwise)
        narrow = Conv(mixed, project)
        y = Add(narrow, x)
    }"""
    shapes = {"expand": (24, 8, 1, 1), "depthwise": (24, 1, 3, 3), "project": (8, 24, 1, 1)}
    weights = {name: random_tensor(*shape) for name, shape in shapes.items()}
    path = save_model(tmp_path_factory.mktemp("models") / "block.onnx", text, **weights)
    return float_case(path, {"x": random_tensor(1, 8, 10, 10)})


@pytest.fixture(scope="module")
def int8_layer(tmp_path_factory):
    """It is rescaled in floats, and large enough for Winograd's F(4x4) on a core without sdot."""
    text = """net (int8[1, 32, 48, 48] x) => (int8[1, 32, 48, 48] y) {
        y = QLinearConv<pads = [1, 1, 1, 1]>(x, scale, zero, w, scales, w_zero, scale, zero) }"""
    random = np.random.default_rng(0)
    constants = {"scale": np.float32(1), "zero": np.int8(-7), "w_zero": np.zeros(32, np.int8)}
    constants["w"] = random.integers(-128, 128, (32, 32, 3, 3), np.int8)
    constants["scales"] = np.float32(random.uniform(5e-4, 2e-3, 32))
    path = save_model(tmp_path_factory.mktemp("models") / "layer.onnx", text, **constants)
    loops = run("tensorc", path, "--target", "ultra96", "--emit", "loops").stdout
    assert "fma(" in loops and "points: int16[6, 6" in loops
    return integer_case(path)


@pytest.fixture(scope="module")
def keyword_spotter(test_data):
    return integer_case(test_data / "models" / "kws_ref_model.tflite")


@pytest.fixture(scope="module")
def int8_resnet(test_data):
    return integer_case(test_data / "models" / "pretrainedResnet_quant.tflite")


@pytest.fixture(scope="module")
def mobilenet_v2(tmp_path_factory):
    folder, python = tmp_path_factory.mktemp("models"), ROOT / ".venv-bench" / "bin" / "python"
    if not python.exists():
        pytest.skip("scripts/bench has not installed PyTorch")
    subprocess.run([python, ROOT / "tests/bench/export.py", folder, "mobilenet_v2"], check=True)
    return float_case(folder / "mobilenet_v2.onnx", {"input": random_tensor(1, 3, 224, 224)})


each_case = pytest.mark.parametrize(
    "case",
    [
        "inverted_residual",
        "keyword_spotter",
        pytest.param("int8_resnet", marks=long),
        pytest.param("mobilenet_v2", marks=long),
    ],
    indirect=True,
)


@pytest.fixture
def case(request):
    return request.getfixturevalue(request.param)


# LLVM is slow under emulation. So the short run has it compile one model for each core, and the
# next test compiles the other on this machine.
@pytest.mark.parametrize(
    ("case", "core"),
    [
        ("keyword_spotter", "cortex-a53"),
        ("inverted_residual", "cortex-a76"),
        pytest.param("inverted_residual", "cortex-a53", marks=long),
        pytest.param("keyword_spotter", "cortex-a76", marks=long),
        *(
            pytest.param(case, core, marks=long)
            for case in ["int8_resnet", "mobilenet_v2"]
            for core in CORES
        ),
    ],
    indirect=["case"],
)
def test_aarch64_compiles_and_serves(case, core, tmp_path):
    with emulate("aarch64", core, tmp_path).daemon(case.path) as daemon:
        case.check_served_by(daemon)
        assert daemon.metric("tensord_kernels_compiled_total") > 0


@pytest.mark.parametrize(
    ("case", "core", "target"),
    [
        ("inverted_residual", "cortex-a53", "ultra96"),
        ("keyword_spotter", "cortex-a76", "rasp5"),
        ("int8_layer", "cortex-a53", "ultra96"),
        ("int8_layer", "cortex-a76", "rasp5"),
    ],
    indirect=["case"],
)
def test_aarch64_serves_cross_compiled_bundles(case, core, target, tmp_path):
    board = emulate("aarch64", core, tmp_path / "bin")
    with board.daemon(case.compile(target, tmp_path)) as daemon:
        case.check_served_by(daemon)


@pytest.mark.parametrize("core", CORES)
def test_features_are_detected(core, tmp_path):
    described = emulate("aarch64", core, tmp_path).run("tensorc", "--describe-target", "cpu")
    assert "+neon" in described
    assert ("+dotprod" in described) == ("+fullfp16" in described) == (core == "cortex-a76")


def test_the_matrix_features_are_detected(tmp_path):
    described = emulate("aarch64", "max", tmp_path).run("tensorc", "--describe-target", "cpu")
    assert "+i8mm" in described and "+bf16" in described


@long
@pytest.mark.parametrize("core", CORES)
@each_case
def test_the_static_build_needs_nothing_but_proc(case, core):
    confine = [shutil.which("unshare"), "--map-root-user", "--mount", "--pid", "--kill-child"]
    if subprocess.run([*confine, "--mount-proc", "true"]).returncode:
        pytest.skip("this machine allows no user namespaces")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        emulate("aarch64-static", core, root / "bin")
        (root / "proc").mkdir()
        shutil.copy(case.path, root)
        command = [*confine, "--mount-proc=/proc", f"--root={root}", "/bin/tensord", case.path.name]
        command += ["--socket", "/sock", "--http", "off", "--cache-dir", "/cache"]
        with subprocess.Popen(command, env={"QEMU_CPU": core}, stderr=subprocess.PIPE) as daemon:
            try:
                assert any(b"listening" in line for line in daemon.stderr)
                client = Client(UnixConnection(root / "sock"))
                while client.get("/status")["models"][case.path.stem]["loading"]:
                    time.sleep(0.2)
                case.check_served_by(client)
            finally:
                daemon.kill()


@pytest.mark.parametrize(
    ("preset", "core", "target"),
    [
        pytest.param("aarch64-runtime", "cortex-a72", "rasp4b64", marks=long),
        pytest.param("aarch64-runtime", "cortex-a53", "ultra96", marks=long),
        pytest.param("aarch64-runtime", "cortex-a76", "rasp5", marks=long),
        *(
            pytest.param("aarch64-runtime", "max", f"rk3588 -mcpu={cpu}", marks=long)
            for cpu in ["cortex-a55", "cortex-a510", "cortex-a78", "cortex-a720", "neoverse-v2"]
        ),
        ("armhf", "cortex-a7", "rasp3b"),
    ],
)
@each_case
def test_a_runtime_only_build_serves_cross_compiled_bundles(case, preset, core, target, tmp_path):
    with emulate(preset, core, tmp_path / "bin").daemon(case.compile(target, tmp_path)) as daemon:
        case.check_served_by(daemon)


@pytest.mark.parametrize(
    ("preset", "core", "target", "model"),
    [
        ("armhf", "cortex-a7", "rasp3b", "encoder"),
        ("aarch64", "cortex-a72", "rasp4b64", "segmenter"),
    ],
)
def test_a_general_bundle_takes_any_shape(preset, core, target, model, tmp_path):
    board, path = emulate(preset, core, tmp_path / "bin"), tmp_path / "net.onnx"
    requests = GENERAL_MODELS[model](path)
    with board.daemon(general_bundle(path, "--target", target)) as daemon:
        assert_agrees(daemon, path, requests)


@pytest.mark.parametrize(
    ("preset", "core", "target", "feature"),
    [
        ("aarch64", "cortex-a53", "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a76", "fullfp16"),
        ("aarch64", "cortex-a76", "rasp5 -mattr=+i8mm", "i8mm"),
        ("aarch64", "cortex-a76", "rasp5 -mattr=+bf16", "bf16"),
        ("armhf", "cortex-a9", "rasp4b", "vfp4"),
    ],
)
def test_a_bundle_for_a_newer_core_is_refused(
    inverted_residual, preset, core, target, feature, tmp_path
):
    bundle = inverted_residual.compile(target, tmp_path)
    with emulate(preset, core, tmp_path / "bin").daemon(bundle) as daemon:
        assert f"needs the CPU feature {feature}" in daemon.models[bundle.stem]["error"]


@each_case
def test_kernels_run_on_riscv(case, tmp_path):
    if not shutil.which("riscv64-linux-gnu-gcc"):
        pytest.skip("riscv64-linux-gnu-gcc is not installed")
    bundle = case.compile("sifive-u74", tmp_path, "--no-general")
    case.check(run_on_riscv(sections(bundle), case.inputs, tmp_path))


@long
@pytest.mark.parametrize("core", CORES)
def test_the_unit_tests_pass_on_aarch64(core, tmp_path):
    board = emulate("aarch64", core, tmp_path)
    printed = board.run("unit-tests", TENSORD_LONG="", TENSORD_VTA_LIBRARY="")  # that is the host's
    assert "100%: Checks" in printed

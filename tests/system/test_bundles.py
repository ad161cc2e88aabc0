"""Bundles that tensorc exports, for this machine and for others."""

import json
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.daemon import ROOT, Daemon, relative_error, run
from tests.support.decoders import Loop, save_decoder
from tests.support.models import onnxruntime_outputs, random_tensor, save_small_network

INPUTS = {"x": random_tensor(1, 8, 12, 12)}
ELF_MACHINES = {"x86_64": 62, "aarch64": 183, "arm": 40, "riscv64": 243}
ARM_HARD_FLOAT = 0x400
FOREIGN_TARGETS = {
    "aarch64": "rasp4b64",
    "arm": "rasp3b",
    "riscv64": "llvm -mtriple=riscv64-unknown-linux-gnu -mcpu=sifive-u74 -mabi=lp64d",
}


def sections(bundle):
    """Each section's contents, by kind and name."""
    data = bundle.read_bytes()
    [size] = struct.unpack_from("<I", data, 12)
    body = data[-(-(48 + size) // 128) * 128 :]
    listed = json.loads(data[48 : 48 + size])["sections"]
    return {(s["kind"], s["name"]): body[s["offset"] :][: s["size"]] for s in listed}


def export(folder, *options, **settings):
    model = save_small_network(folder / "net.onnx")
    result = run("tensorc", model, "-o", folder / "net.bundle", *options, **settings)
    return folder / "net.bundle", result.stderr


def error_of(bundle):
    with Daemon(bundle) as daemon:
        return daemon.models["net"]["error"]


@pytest.mark.parametrize("has_linker", [True, False])
def test_a_bundle_is_all_that_the_daemon_needs(tmp_path, has_linker):
    bundle, messages = export(tmp_path, env=None if has_linker else {"PATH": "/nowhere"})
    assert (("library", "kernels") in sections(bundle)) == has_linker
    assert ("ld.lld is not installed" in messages) != has_linker
    want = onnxruntime_outputs(tmp_path / "net.onnx", INPUTS)["y"]
    (tmp_path / "net.onnx").unlink()
    with Daemon(bundle, env={"PATH": "/nowhere"}) as daemon:
        assert relative_error(daemon.infer("net", INPUTS)["y"], want) < 1e-5
        maps = Path(f"/proc/{daemon.process.pid}/maps").read_text()
        assert ("memfd:library" in maps) == has_linker


@pytest.mark.long
def test_a_daemon_without_llvm_serves_bundles(tmp_path):
    build = tmp_path / "build"
    subprocess.run(["cmake", ROOT, "-B", build, "-GNinja", "-DTENSORD_RUNTIME_ONLY=ON"], check=True)
    subprocess.run(["ninja", "-C", build, "tensord"], check=True)
    assert "LLVM" not in subprocess.check_output(["ldd", build / "bin/tensord"], text=True)
    unlinked = export(tmp_path, env={"PATH": "/nowhere"})[0].rename(tmp_path / "unlinked.bundle")
    bundle, _ = export(tmp_path)
    source = (tmp_path / "net.onnx").rename(tmp_path / "source.onnx")
    free, general = save_small_network(tmp_path / "free.onnx", batch="N"), tmp_path / "free.bundle"
    run("tensorc", free, "--shape", "x=2x8x12x12", "-o", general)
    decoder, chat = save_decoder(tmp_path / "chat.onnx"), tmp_path / "chat.bundle"
    run("tensorc", decoder, "--state", "auto", "-o", chat)
    with Daemon(bundle, unlinked, source, general, chat, programs=build / "bin") as daemon:
        loop = Loop(decoder)
        for step, ids in enumerate(map(np.array, [[[3, 1, 4]], [[1]], [[5]]])):
            got = daemon.infer("chat", {"input_ids": ids}, sequence_id=1, sequence_start=not step)
            assert relative_error(got["logits"], loop(ids)["logits"]) < 1e-4
        for inputs in ({"x": random_tensor(batch, 8, 12, 12)} for batch in [1, 2, 5]):
            want = onnxruntime_outputs(free, inputs)["y"]
            assert relative_error(daemon.infer("free", inputs)["y"], want) < 1e-5
        want = onnxruntime_outputs(source, INPUTS)["y"]
        assert relative_error(daemon.infer("net", INPUTS)["y"], want) < 1e-5
        assert "needs a bundle with a shared library" in daemon.models["unlinked"]["error"]
        assert "this build has no compiler" in daemon.models["source"]["error"]


def test_the_same_model_gives_the_same_bytes(tmp_path):
    assert export(tmp_path)[0].read_bytes() == export(tmp_path)[0].read_bytes()


@pytest.mark.parametrize("architecture", FOREIGN_TARGETS)
def test_a_bundle_for_another_architecture(tmp_path, architecture):
    if architecture == subprocess.check_output(["uname", "-m"], text=True).strip():
        pytest.skip("it is this machine's")
    bundle, _ = export(tmp_path, "--target", FOREIGN_TARGETS[architecture])
    library = sections(bundle)["library", "kernels"]
    assert struct.unpack_from("<HH", library, 16) == (3, ELF_MACHINES[architecture])
    if architecture == "arm":
        assert struct.unpack_from("<I", library, 36)[0] & ARM_HARD_FLOAT
    assert "input  x: float32[1, 8, 12, 12]" in run("tensorc", bundle, "--describe").stdout
    assert f"the code is for {architecture}, but this machine is" in error_of(bundle)


def test_a_bundle_that_needs_more_of_the_processor(tmp_path):
    flags = Path("/proc/cpuinfo").read_text().split()
    if "sse2" not in flags:
        pytest.skip("this is not an x86 processor")
    feature = next(name for name in ["avx512f", "xop"] if name not in flags)
    bundle, _ = export(tmp_path, "--target", f"llvm -mattr=+{feature}")
    assert feature in error_of(bundle)


def test_a_bundle_of_a_newer_format(tmp_path):
    bundle, _ = export(tmp_path)
    data = bundle.read_bytes()
    bundle.write_bytes(data[:8] + struct.pack("<I", 3) + data[12:])
    assert "format version 3, and this build reads up to 2" in error_of(bundle)


def test_an_entry_of_the_cache_is_not_a_bundle_to_ship(tmp_path):
    with Daemon(save_small_network(tmp_path / "net.onnx"), cache=tmp_path / "cache"):
        pass
    [entry] = (tmp_path / "cache" / "bundles").iterdir()
    assert "without its weights" in error_of(shutil.copy(entry, tmp_path / "net.bundle"))


@pytest.mark.parametrize("level", [0, 3])
def test_the_plan_states_the_arithmetic_whichever_algorithm_runs(tmp_path, level):
    model = save_small_network(tmp_path / "net.onnx")
    plan = json.loads(run("tensorc", model, "--emit", "plan", "--opt-level", level).stdout)
    flops = sum(int(node["attrs"]["flops"]) for node in plan["nodes"] if node["op"] == "tvm_op")
    assert flops == 2 * (12 * 12 * 640 * 8 * 3 * 3 + 10 * 640)

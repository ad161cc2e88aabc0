"""Targets, against what TVM parses them to."""

import json
import platform
import re

import pytest

from tests.support.daemon import ROOT, Daemon, relative_error, run
from tests.support.models import DIGITS, save_small_network
from tests.support.quantize import random_samples, unfused_outputs

MANUAL = (ROOT / "docs" / "targets.md").read_text()
ONLY_VALID_HERE = {"rasp3b"}


def describe(target):
    result = run("tensorc", "--describe-target", target, check=False)
    assert result.returncode in (0, 1) and bool(result.stderr) == bool(result.returncode)
    return json.loads(result.stdout) if result.stdout else None


def as_dictionary(case):
    host = {"host": as_dictionary(case["host"])} if "host" in case else {}
    return {"kind": case["kind"], "keys": case["keys"], **case["attrs"], **host}


def test_targets_parse_as_in_tvm(test_data):
    cases = json.loads((test_data / "tvm" / "targets.json").read_text())
    assert len(cases) == 49
    for case in cases:
        text = case["input"] if "input" in case else f"{case['preset']}({', '.join(case['args'])})"
        got = describe(text)
        if not case["valid"]:
            assert (got is not None) == (text in ONLY_VALID_HERE), text
            continue
        assert got == as_dictionary(case), text
        assert describe(json.dumps(got)) == got
        got.pop("host", None)
        assert describe(case["canonical"]) == got


@pytest.mark.parametrize("kind", ["webgpu", "metal", "rocm", "hexagon"])
def test_a_kind_without_a_back_end_is_refused_by_name(tmp_path, kind):
    result = run("tensorc", DIGITS, "--target", kind, "-o", tmp_path / "out", check=False)
    assert result.returncode == 1 and f"no back end for the target kind {kind}" in result.stderr


def test_an_unknown_cpu_is_an_error():
    target = "llvm -mtriple=x86_64-linux-gnu -mcpu=skylak"
    result = run("tensorc", DIGITS, "--target", target, "--emit", "asm", check=False)
    assert result.returncode == 1 and "the nearest name is skylake" in result.stderr


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("rasp4b64", r"fmla\s+v\d+\.4s"),
        ("rasp5", r"fmla\s+v\d+\.4s"),
        ("rasp3b", r"vm(la|ul)\.f32\s+q"),
        ("sifive-u74", r"fmadd\.s"),
        ("llvm -mtriple=x86_64-linux-gnu -mcpu=znver3", r"vfmadd\w+ps.*ymm"),
        ("llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v4", r"vfmadd\w+ps.*zmm"),
    ],
)
def test_a_target_gets_its_own_instructions(target, instruction):
    result = run("tensorc", DIGITS, "--target", target, "--emit", "asm")
    assert re.search(instruction, result.stdout) and not result.stderr


def test_a_bundle_for_another_family_runs_here(tmp_path):
    model, bundle = save_small_network(tmp_path / "net.onnx"), tmp_path / "net.bundle"
    family = "gracemont" if platform.machine() == "x86_64" else "cortex-a53"
    run("tensorc", model, "--target", f"cpu -mtune={family}", "-o", bundle)
    assert f"-mtune={family}".encode() in bundle.read_bytes()
    (inputs,) = random_samples(model, 1)
    with Daemon(bundle) as daemon:
        got = daemon.infer("net", inputs)
    for name, want in unfused_outputs(model, inputs).items():
        assert relative_error(got[name], want) < 1e-5


def test_keys_choose_the_algorithms(tmp_path):
    def algorithms(target):
        loops = run("tensorc", model, "--target", target, "--emit", "loops").stdout
        return set(re.findall(r"^// .*\((.+)\)$", loops, re.MULTILINE))

    model = save_small_network(tmp_path / "net.onnx")
    assert algorithms("llvm -keys=plain") == {"generic"}
    assert algorithms("llvm") - {"generic"}


@pytest.mark.long
@pytest.mark.parametrize(
    "board", re.findall(r"`([\w-]+)`", "".join(re.findall(r"\| `(?:llvm|c)` \| (`.*)", MANUAL)))
)
def test_every_board_in_the_manual_compiles(tmp_path, board):
    assert not run("tensorc", DIGITS, "--target", board, cwd=tmp_path).stderr

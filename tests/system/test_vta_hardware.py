"""Models on the Verilated hardware in TENSORD_VTA_LIBRARY, which has the default parameters."""

import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.support import vta
from tests.support.daemon import Daemon, run, write_atomically
from tests.support.tflite import Model


@pytest.fixture(scope="module")
def library():
    path = os.environ.get("TENSORD_VTA_LIBRARY")
    if not path:
        pytest.skip("TENSORD_VTA_LIBRARY is not set")
    return Path(path).resolve()


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    """The entry of a model with one small convolution."""
    path, _ = vta.save_baseline(tmp_path_factory.mktemp("layer"), [(6, 32, 16, 3, 1, 1)])
    return {"path": path, "target": "vta"}


def serve(section, cache, tmp_path, **models):
    return Daemon(config={"vta": section, "models": models}, cache=cache, state=tmp_path / "state")


def cycles_of(daemon, model):
    return vta.vta_totals(vta.profile_of(daemon, model))[0]


def assert_agree(daemon, model, seed=0):
    inputs = vta.random_inputs(daemon, "cpu", seed)
    np.testing.assert_equal(daemon.infer(model, inputs), daemon.infer("cpu", inputs))


def copies_loaded(daemon):
    """Of libraries, by their files in memory."""
    maps = Path(f"/proc/{daemon.process.pid}/maps").read_text()
    return len(set(re.findall(r"(\d+) +/memfd:\S*library", maps)))


@pytest.mark.parametrize(
    "name",
    [
        "kws_ref_model",
        *(
            pytest.param(name, marks=pytest.mark.long)
            for name in ["ad01_int8", "pretrainedResnet_quant", "vww_96_int8"]
        ),
    ],
)
def test_mlperf_tiny_gives_the_simulators_bytes(test_data, library, tmp_path, cache, name):
    model = Model.load(test_data / "models" / f"{name}.tflite")
    # Pooling and a softmax would hide small mistakes, so the tensors before them are outputs too.
    model.graph.outputs = [node.outputs[0] for node in model.graph.operators[-5:]]
    entry = {"path": model.save(tmp_path / "net.tflite"), "target": "vta"}
    section = vta.vta_section(tmp_path, TARGET="tsim")
    results = []
    for hardware in [{}, {"library": library}]:
        with serve(section | hardware, cache, tmp_path, net=entry) as daemon:
            results.append(daemon.infer("net", vta.random_inputs(daemon, "net")))
            assert daemon.models["net"]["kernels"]["vta"] >= 10
    np.testing.assert_equal(*results)


def test_the_profile_shows_the_cycles_of_the_waveform(library, layer, tmp_path, cache):
    section = {"library": library, "waveforms": tmp_path / "new" / "waves"}
    with serve(section, cache, tmp_path, net=layer) as daemon:
        table = run("tensorctl", "--socket", daemon.socket, "profile", "net").stdout
        assert "Verilated" in run("tensorctl", "--socket", daemon.socket, "devices").stdout
    (path,) = section["waveforms"].iterdir()
    (row,) = [line for line in table.splitlines() if line.endswith(f" {path}")]
    text = path.read_text()
    running = re.search(r"\$var wire +1 (\S+) running ", text)[1]
    changes = re.findall(rf"^#(\d+)$|^([01]){re.escape(running)}$", text, re.MULTILINE)
    now, times = 0, {}
    for time, level in changes:
        now = int(time) if time else now
        times[level] = now
    assert str((times["0"] - times["1"]) // 10) in row.split()


def test_two_models_share_it_and_follow_a_new_library(library, layer, tmp_path, cache):
    copy = Path(shutil.copy(library, tmp_path))
    models = {"a": layer, "b": layer | {"target": "vta(tsim)"}, "cpu": layer | {"target": "cpu"}}
    with serve({"library": copy}, cache, tmp_path, **models) as daemon:

        def ask(model):
            with daemon.client() as client:
                for seed in range(3):
                    assert_agree(client, model, seed)

        before, loaded_at = copies_loaded(daemon), daemon.models["a"]["loaded_at"]
        real = cycles_of(daemon, "a")
        with ThreadPoolExecutor() as pool:
            askers = pool.map(ask, "abab")
            write_atomically(copy, library.read_bytes() + b"rebuilt")
            list(askers)
        daemon.wait_for(lambda: daemon.models["a"]["loaded_at"] != loaded_at)
        daemon.wait_for(lambda: copies_loaded(daemon) == before)

        copy.write_bytes(library.read_bytes()[:100_000])
        daemon.wait_for(lambda: "vta.library" in daemon.log)
        assert_agree(daemon, "a")
        assert cycles_of(daemon, "b") == real

        daemon.reload({"models": models})
        assert cycles_of(daemon, "b") != real
        daemon.wait_for(lambda: copies_loaded(daemon) == before - 1)


def test_a_target_must_have_the_librarys_parameters(library, layer, tmp_path, cache):
    wide = layer | {"target": "vta -model=tsim_1x32_i8w8a32_15_16_18_17"}
    with serve({"library": library}, cache, tmp_path, net=wide) as daemon:
        assert re.search(r"for the VTA tsim_1x32.* is tsim_1x16", daemon.models["net"]["error"])


def test_only_the_config_can_name_a_library(library, layer):
    result = run("tensorc", layer["path"], "--target", f"vta -library={library}", check=False)
    assert result.returncode and "library" in result.stderr


def test_mistakes_in_the_config_are_explained(library, tmp_path):
    config = tmp_path / "tensord.yaml"
    other = re.search(r"/\S+/libm\.so\S+", Path("/proc/self/maps").read_text())[0]
    wide = vta.vta_section(tmp_path, "wide", TARGET="tsim")
    for section, error in [
        ({"library": "absent.so"}, r"vta\.library: .*absent\.so: No such file"),
        ({"library": config}, r"vta\.library: .*not an ELF library"),
        ({"library": other}, "not built from this version's vta-hardware"),
        (
            wide | {"library": library},
            r"built for the VTA tsim_1x16\S+ but the config is tsim_1x32",
        ),
        ({"waveforms": "waves"}, r"vta\.waveforms needs vta\.library"),
        (vta.vta_section(tmp_path, TARGET="pynq") | {"library": library}, "for tsim, but .* pynq"),
    ]:
        config.write_text(json.dumps({"vta": section}, default=str))
        assert re.search(error, run("tensord", "--config", config, "--check", check=False).stderr)

"""A classifier's confidences and labels, and what `image` means for it."""

import json

import numpy as np
import pytest

from tests.support.daemon import Daemon, run
from tests.support.models import onnxruntime_outputs, save_model
from tests.support.pictures import predict, saved, scene

CLASSES = 300
LOGITS = np.float32([[5, *[0] * (CLASSES - 1)]])
CODED = "q = QuantizeLinear(p, step, lowest) y = DequantizeLinear(q, step, lowest)"
# The first class has a third. In 8 bits the others round up, and so all add up to 1.5.
ENDINGS = {
    "logits": "y = Identity(logits)",
    "softmax": "y = Softmax(logits)",
    "spelt-out": "e = Exp(logits) total = ReduceSum(e) y = Div(e, total)",
    "quantised": f"p = Softmax(logits) {CODED}",
    "spelt-out-quantised": f"e = Exp(logits) total = ReduceSum(e) p = Div(e, total) {CODED}",
}


def save_classifier(path, ending):
    text = f"""net (float[1, 3, 4, 4] x) => (float[1, {CLASSES}] y) {{
        least = ReduceMin<keepdims = 0>(x)
        zero = Sub(least, least)
        logits = Add(stored, zero)
        {ending}
    }}"""
    return save_model(path, text, stored=LOGITS, step=np.float32(1 / 256), lowest=np.int8(-128))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifiers")
    for name, ending in ENDINGS.items():
        save_classifier(folder / name, ending)
    (folder / "short.txt").write_text("label\n" * (CLASSES - 1))
    return folder


def compile_entry(folder, **keys):
    entry = {"path": "logits", "task": "classify", **keys}
    (config := folder / "config.yaml").write_text(json.dumps({"models": {"m": entry}}))
    options = ["--cache-dir", folder / "cache", "-o", folder / "m.bundle"]
    return run("tensorc", "--config", config, *options, check=False)


@pytest.fixture(scope="module")
def daemon(folder):
    models = {name: {"path": folder / name, "task": "classify"} for name in ENDINGS}
    models["scaled"] = models["logits"] | {"image": {"scale": 255}}
    models["short"] = models["logits"] | {"labels": folder / "short.txt"}
    assert compile_entry(folder).returncode == 0
    models["short-bundle"] = {"path": folder / "m.bundle", "labels": folder / "short.txt"}
    with Daemon(config={"models": models}, cache=folder / "cache") as daemon:
        yield daemon


@pytest.mark.parametrize("name", ENDINGS)
def test_a_confidence_has_had_exactly_one_softmax(daemon, folder, name):
    reference = folder / ("softmax" if name == "logits" else name)
    want = onnxruntime_outputs(reference, {"x": np.zeros((1, 3, 4, 4), np.float32)})["y"][0, 0]
    best = predict(daemon, name, saved(scene(8, 8)))[0]
    assert best == {"label": "0", "confidence": pytest.approx(want, abs=1e-5)}


def test_a_scale_drops_the_familys_mean_and_std(daemon):
    image = daemon.models["scaled"]["pictures"]["settings"]["image"]
    assert (image["scale"], image["mean"], image["std"]) == (255, [0, 0, 0], [1, 1, 1])


def test_labels_that_lack_the_background_are_refused(daemon, folder):
    cause = f"labels: there are {CLASSES - 1}, for the {CLASSES} classes"
    assert cause in daemon.models["short"]["error"]
    assert cause in daemon.models["short-bundle"]["error"]
    assert cause in compile_entry(folder, labels="short.txt").stderr

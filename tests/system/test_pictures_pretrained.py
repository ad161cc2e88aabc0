"""Real photographs through real models, against their makers' own pipelines."""

import json

import pytest

from tests.support.daemon import ROOT, Daemon
from tests.support.exporting import export_with
from tests.support.pictures import box_of, overlap, predict, saved, scene

FOLDER = ROOT / "build" / "makers"
pytestmark = pytest.mark.long


def answers(name, task):
    """For each photograph as it is and stored sideways: ours, and the maker's."""
    if not (FOLDER / f"{name}.json").exists():
        export_with("makers", FOLDER, name)
    entry = {"path": FOLDER / f"{name}.onnx", "labels": FOLDER / f"{name}.txt", "task": task}
    with Daemon(config={"models": {name: entry}}) as daemon:
        for photograph, want in json.loads((FOLDER / f"{name}.json").read_text()).items():
            yield photograph, predict(daemon, name, (FOLDER / photograph).read_bytes()), want
        for size in [(1, 1), (3000, 2), (2, 3000)]:
            predict(daemon, name, saved(scene(*size), "PNG"))
        assert daemon.metric("tensord_compile_waits_total") == 0


def test_resnet18_gives_timms_labels():
    for photograph, got, want in answers("resnet18", "classify"):
        print(photograph, got[0], want[0])
        assert got[0]["label"] == want[0]["label"], photograph


def test_detr_gives_the_pipelines_labels_and_boxes():
    """Whatever one side is sure of, the other must have found."""
    for photograph, got, want in answers("detr", {"detect": "detr", "score": 0.3}):
        for sure, others in [(got, want), (want, got)]:
            for each in (p for p in sure if p["confidence"] > 0.9):
                alike = [box_of(other) for other in others if other["label"] == each["label"]]
                best = max((overlap(box_of(each), box) for box in alike), default=0)
                print(photograph, each["label"], f"{best:.3f}")
                assert best >= 0.9, (photograph, each)

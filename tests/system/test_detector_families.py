"""Each family's outputs, against decoders that follow their makers' descriptions."""

import json
import zipfile

import numpy as np
import pytest

from tests.support import tflite
from tests.support.daemon import Daemon, refusal
from tests.support.pictures import box_of, overlap, predict, save_fixed_answer, saved, scene, turned

WIDTH, HEIGHT, CLASSES = 96, 64, 5
SIDES = np.array([WIDTH, HEIGHT] * 2)
CELLS = [(x, y, s) for s in (8, 16, 32) for y in range(HEIGHT // s) for x in range(WIDTH // s)]
PLANES, BYTES = f"float[1, 3, {HEIGHT}, {WIDTH}] x", f"uint8[1, {HEIGHT}, {WIDTH}, 3] x"
SCORE, IOU = 0.55, 0.3
random = np.random.default_rng(0)


def uniform(low, high, *shape):
    return random.uniform(low, high, shape).astype(np.float32)


def centred(count):
    """Centres and sides, as shares."""
    return np.hstack([uniform(0.25, 0.75, count, 2), uniform(0.2, 0.6, count, 2)])


def corners(boxes):
    return np.hstack([boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2])


def listed(count):
    return corners(centred(count)), uniform(0, 1, count), random.integers(0, CLASSES, count)


def best_class(boxes, scores):
    return boxes, scores.max(1), scores.argmax(1)


def suppressed(boxes, scores, classes):
    kept = []
    for i in np.argsort(-scores, kind="stable"):
        if all(classes[i] != classes[j] or overlap(boxes[i], boxes[j]) <= IOU for j in kept):
            kept.append(i)
    assert sum(scores[kept] >= SCORE) < sum(scores >= SCORE)
    return boxes[kept], scores[kept], classes[kept]


def batch(*columns):
    return np.column_stack(columns).astype(np.float32)[None]


# Each gives the model's outputs, and the boxes as shares, scores and classes that they mean.
def yolov5(per_cell=3):
    count = per_cell * len(CELLS)
    boxes, objects, scores = centred(count), uniform(0, 0.8, count), uniform(0, 1, count, CLASSES)
    found = best_class(corners(boxes), scores * objects[:, None])
    return {"y": batch(boxes * SIDES, objects, scores)}, suppressed(*found)


def yolov8(unit=SIDES, masks=0):
    boxes, scores = centred(len(CELLS)), uniform(0, 0.6, len(CELLS), CLASSES)
    rows = batch(boxes * unit, scores, uniform(1, 2, len(CELLS), masks))
    outputs = {"y": rows.transpose(0, 2, 1).copy()}
    if masks:
        outputs["masks"] = uniform(0, 1, 1, masks, 4, 6)
    return outputs, suppressed(*best_class(corners(boxes), scores))


def yolox():
    cells, count = np.array(CELLS), len(CELLS)
    boxes, objects, scores = centred(count), uniform(0, 1, count), uniform(0, 1, count, CLASSES)
    in_strides = boxes * SIDES / cells[:, 2:]
    raw = batch(in_strides[:, :2] - cells[:, :2], np.log(in_strides[:, 2:]), objects, scores)
    return {"y": raw}, suppressed(*best_class(corners(boxes), scores * objects[:, None]))


def yolov10():
    boxes, scores, classes = listed(300)
    return {"y": batch(boxes * SIDES, scores * 0.6, classes)}, (boxes, scores * 0.6, classes)


def flat(order):
    boxes, *rest = found = listed(20)
    return {"y": batch(np.zeros(20), boxes * SIDES, *rest[::order])[0]}, found


def ssd(order):
    boxes, scores, classes = listed(20)
    parts = [batch(boxes[:, [1, 0, 3, 2]]), np.float32([classes]), scores[None], np.float32([15])]
    return {f"y{i}": parts[i] for i in order}, (boxes[:15], scores[:15], classes[:15])


def torchvision():
    boxes, scores, classes = found = listed(20)
    return {"y0": np.float32(boxes * SIDES), "y1": classes, "y2": scores}, found


def detr():
    boxes, logits = centred(100), uniform(-4, 4, 100, CLASSES + 1)
    chances = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    outputs = {"logits": logits[None], "pred_boxes": boxes[None]}
    return outputs, best_class(corners(boxes), chances[:, :-1])


def sigmoid_detr(names, classes=CLASSES):
    boxes, logits = centred(300), uniform(-6 * classes, 1, 300, classes)
    outputs = {name: (boxes if name in ("dets", "pred_boxes") else logits)[None] for name in names}
    scores = 1 / (1 + np.exp(-np.float64(logits).reshape(-1)))
    return outputs, (corners(boxes).repeat(classes, 0), scores, np.tile(range(classes), 300))


def rt_detr():
    boxes, scores, classes = found = listed(30)
    return {"labels": classes[None], "boxes": batch(boxes * SIDES), "scores": scores[None]}, found


def ultralytics_detr():
    boxes, (_, scores, classes) = centred(300), listed(300)
    return {"y": batch(boxes, scores * 0.6, classes)}, (corners(boxes), scores * 0.6, classes)


NAMES = {0: "person", 1: "it's", 2: '<b>"é"</b>', 3: "a: b, c", 4: "no"}
WITH_SIZES = f"{PLANES}, int64[1, 2] orig_target_sizes"
WITH_MASK = "float[n, c, h, w] x, int64[n, 64, 64] pixel_mask"
DESCRIBED = {"description": "Ultralytics RT-DETR-l model"}
# The family, the outputs, how the picture is placed, and options for the model.
CASES = {
    "yolov5": ("yolov5", yolov5(), "centre", {}),
    "yolov6": ("yolov6", yolov5(1), "centre", {}),
    "yolov8": ("yolov8", yolov8(), "centre", {}),
    "yolov8-seg": ("yolov8", yolov8(masks=3), "centre", {"metadata": {"names": repr(NAMES)}}),
    "yolov10": ("yolov10", yolov10(), "centre", {}),
    "yolo-nas": ("yolov10", flat(1), "centre", {"inputs": BYTES}),
    "yolov7": ("yolov10", flat(-1), "centre", {}),
    "yolox": ("yolox", yolox(), "corner", {}),
    "ssd": ("ssd", ssd([0, 1, 2, 3]), "stretch", {"inputs": BYTES}),
    "ssd-tf2": ("ssd", ssd([2, 0, 3, 1]), "stretch", {"inputs": BYTES}),
    "torchvision": ("ssd", torchvision(), "stretch", {"inputs": f"float[3, {HEIGHT}, {WIDTH}] x"}),
    "detr": ("detr", detr(), "stretch", {"inputs": WITH_MASK}),
    "rf-detr": ("detr", sigmoid_detr(["dets", "labels"]), "stretch", {}),
    "rt-detr-logits": ("detr", sigmoid_detr(["logits", "pred_boxes"]), "stretch", {}),
    "rt-detr": ("detr", rt_detr(), "stretch", {"inputs": WITH_SIZES}),
    "ultralytics-detr": ("detr", ultralytics_detr(), "stretch", {"metadata": DESCRIBED}),
    "yolox-decoded": ("yolox", yolov5(1), "corner", {}),
    "seg-unnamed": ("yolov8", yolov8(masks=32), "centre", {}),
    "rf-detr-logits": ("detr", sigmoid_detr(["logits", "pred_boxes"], 91), "stretch", {}),
}


def save_quantised_yolov8(path):
    """As Ultralytics exports it for TFLite: int8 at both ends, and boxes as shares."""
    outputs, _ = yolov8(unit=1)
    stored = np.int8(np.round(outputs["y"] * 255) - 128)
    model, int8, coding = tflite.Model(), np.dtype("int8"), {"scale": 1 / 255, "zero_point": -128}
    x = model.input(int8, (1, HEIGHT, WIDTH, 3), **coding)
    least, y = model.tensor(int8, **coding), model.tensor(int8, **coding)
    model.node("REDUCE_MIN", [x, [0, 1, 2, 3]], [least], "Reducer")
    floor = model.tensor(int8, **coding)
    model.node("MINIMUM", [least, model.constant(np.int8([-128]), **coding)], [floor])
    model.node("MAXIMUM", [floor, model.constant(stored, **coding)], [y])
    model.output(y)
    rows = (stored[0].T + 128.0) / 255
    with zipfile.ZipFile(model.save(path), "a", zipfile.ZIP_DEFLATED) as attached:
        attached.writestr("metadata.json", json.dumps({"task": "detect", "names": NAMES}))
    return path, suppressed(*best_class(corners(rows), rows[:, 4:]))


def entry(path, family):
    return {"path": path, "task": {"detect": family, "score": SCORE, "iou": IOU}}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder, models, expected = tmp_path_factory.mktemp("detectors"), {}, {}
    for name, (family, (outputs, found), placing, options) in CASES.items():
        path = save_fixed_answer(folder / name, outputs=outputs, **{"inputs": PLANES, **options})
        models[name], expected[name] = entry(path, family), (found, placing)
    path, found = save_quantised_yolov8(folder / "int8")
    models["yolov8-int8"], expected["yolov8-int8"] = entry(path, "yolov8"), (found, "centre")
    for name, family, _ in MISFITS:
        task = {"task": "classify"} if family == "classify" else {}
        models[f"{name}-as-{family}"] = entry(folder / name, family) | task
    for name, count in MISLABELLED:
        (labels := folder / f"{count}.txt").write_text("label\n" * count)
        models[f"{name}-with-{count}"] = models[name] | {"labels": labels}
    with Daemon(config={"models": models}) as daemon:
        yield daemon, expected
        assert daemon.metric("tensord_compile_waits_total") == 0


def in_picture(shares, placing, size):
    size = np.array(size * 2)
    if placing == "stretch":
        return np.clip(shares * size, 0, size)
    ratio = min(SIDES / size)
    margin = (SIDES - size * ratio) / 2 if placing == "centre" else 0
    return np.clip((shares * SIDES - margin) / ratio, 0, size)


def assert_found(got, found, placing, size, names=None, slack=0.02):
    boxes, scores, classes = found
    boxes = in_picture(boxes, placing, size)
    is_inside = (boxes[:, 2:] > boxes[:, :2]).all(1)
    order = [i for i in np.argsort(-scores, kind="stable") if scores[i] >= SCORE and is_inside[i]]
    assert len(order) >= 3
    assert [p["label"] for p in got] == [names[c] if names else str(c) for c in classes[order]]
    np.testing.assert_allclose([p["confidence"] for p in got], scores[order], atol=1e-5)
    np.testing.assert_allclose([box_of(p) for p in got], boxes[order], atol=slack)


@pytest.mark.parametrize("name", [*CASES, "yolov8-int8"])
def test_each_variant_agrees_with_its_decoder(served, name):
    daemon, expected = served
    for size in [(192, 64), (96, 128)]:
        got = predict(daemon, name, saved(scene(*size), "PNG"))
        assert_found(got, *expected[name], size, NAMES if name.startswith("yolov8-") else None)


@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_boxes_are_in_the_upright_picture_at_its_full_size(served, orientation):
    daemon, expected = served
    for kind in ["JPEG", "PNG"]:
        got = predict(daemon, "yolov8", turned(scene(1248, 624), orientation, kind))
        assert_found(got, *expected["yolov8"], (1248, 624))
    # Reduced by 4, it has three more columns and rows, which turning moves to the left or the top.
    got = predict(daemon, "ssd", turned(scene(801, 601), orientation))
    boxes, *rest = expected["ssd"][0]
    overhang = np.array([3 * (orientation != 8), 3 * (orientation != 6)] * 2)
    boxes = (boxes * ([804, 604] * 2) - overhang) / ([801, 601] * 2)
    assert_found(got, (boxes, *rest), "stretch", (801, 601))


def test_a_model_of_free_size_takes_any_picture_without_the_compiler(served):
    daemon, expected = served
    assert daemon.models["detr"]["pictures"]["settings"]["image"]["fit"] == "scale"
    for size in [(1, 1), (2000, 1), (1, 2000)]:
        assert_found(predict(daemon, "detr", saved(scene(*size), "PNG")), *expected["detr"], size)
    with refusal(400, "or a picture to its route predict/profile"):
        daemon.post("/v2/models/detr/profile")


@pytest.mark.parametrize(
    ("name", "channels", "scale", "mean"),
    [("yolov8", "rgb", 255, 0), ("yolox", "bgr", 1, 0), ("yolo-nas", "bgr", 1, 0),
     ("ssd", "rgb", 1, 0), ("detr", "rgb", 255, 0.485), ("rf-detr", "rgb", 255, 0.485),
     ("rt-detr", "rgb", 255, 0), ("yolov8-int8", "rgb", 255, 0),
     ("rf-detr-logits", "rgb", 255, 0.485), ("rt-detr-logits", "rgb", 255, 0)],
)  # fmt: skip
def test_a_task_gives_its_familys_usual_image(served, name, channels, scale, mean):
    image = served[0].models[name]["pictures"]["settings"]["image"]
    assert (image["channels"], image["scale"], image["mean"][0]) == (channels, scale, mean)


MISFITS = [
    ("yolov8", "yolov5", "yolov8"),
    ("yolov8", "classify", "yolov8"),
    ("yolov5", "yolov8", "yolov5"),
    ("yolov5", "yolox", "yolov5"),
    ("yolox", "yolov5", "yolox or yolov6"),
    ("yolov10", "yolov5", "yolov10"),
    ("yolov10", "detr", "yolov10"),
    ("ssd-tf2", "classify", "ssd"),
    ("detr", "yolov5", "detr"),
    ("rt-detr", "ssd", "detr"),
    ("ultralytics-detr", "yolov10", "detr"),
]


@pytest.mark.parametrize(("name", "family", "right"), MISFITS)
def test_a_task_that_does_not_fit_names_the_one_that_would(served, name, family, right):
    with refusal(503, f"task: {family} does not fit"):
        predict(served[0], f"{name}-as-{family}", saved(scene(8, 8)))
    assert served[0].models[f"{name}-as-{family}"]["error"].endswith(f"use {right}")


MISLABELLED = [("yolov5", 6), ("seg-unnamed", 4), ("detr", 6), ("rf-detr", 4)]


@pytest.mark.parametrize(("name", "count"), MISLABELLED)
def test_labels_for_another_number_of_classes_fail_the_load(served, name, count):
    error = served[0].models[f"{name}-with-{count}"]["error"]
    assert f"labels: there are {count}, for the {CLASSES} classes" in error

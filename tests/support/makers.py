"""Writes NAME.onnx, NAME.txt with its labels, and NAME.json with what its maker's own pipeline
finds in scikit-image's photographs, which are written too, also sideways.
It needs the benchmark's environment.

Usage: python -m tests.support.makers FOLDER NAME...
"""

import json
import sys
from importlib.metadata import distribution
from pathlib import Path

import timm
import torch
import transformers
from PIL import Image, ImageOps

from tests.support.pictures import turned
from tests.support.pretrained import export

PHOTOGRAPHS = [
    "astronaut.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "motorcycle_left.png",
    "rocket.jpg",
]


def resnet18(path, photographs):
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), path, opset_version=17, dynamo=False)
    labels = [timm.data.ImageNetInfo().index_to_description(i) for i in range(1000)]

    def classify(picture):
        best = model(prepare(picture)[None]).softmax(1)[0].topk(5)
        return [
            {"label": labels[index], "confidence": float(confidence)}
            for confidence, index in zip(*best, strict=True)
        ]

    return labels, [classify(picture) for picture in photographs]


def detr(path, photographs):
    pipeline = transformers.pipeline("object-detection", "facebook/detr-resnet-50", device="cpu")
    export(
        path,
        pipeline.model,
        {"pixel_values": torch.zeros(1, 3, 128, 160)},
        ["logits", "pred_boxes"],
        dynamic_axes={"pixel_values": {0: "batch", 1: "channels", 2: "height", 3: "width"}},
    )

    def detect(picture):
        return [
            {"label": found["label"], "confidence": found["score"]}
            | {f"{key[0]}_{key[1:]}": value for key, value in found["box"].items()}
            for found in pipeline(picture, threshold=0.3)
        ]

    names = pipeline.model.config.id2label
    return [names[i] for i in range(len(names))], [detect(picture) for picture in photographs]


def main(folder, *names):
    folder = Path(folder)
    files = {}
    for name in PHOTOGRAPHS:
        source = distribution("scikit-image").locate_file(f"skimage/data/{name}")
        files[name] = source.read_bytes()
        files[f"sideways-{source.stem}.jpg"] = turned(Image.open(source).convert("RGB"), 6)
    for name, contents in files.items():
        (folder / name).write_bytes(contents)
    photographs = [ImageOps.exif_transpose(Image.open(folder / f)).convert("RGB") for f in files]
    for name in names:
        with torch.no_grad():
            write = {"resnet18": resnet18, "detr": detr}[name]
            labels, answers = write(folder / f"{name}.onnx", photographs)
        (folder / f"{name}.txt").write_text("\n".join(labels))
        found = dict(zip(files, answers, strict=True))
        (folder / f"{name}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])

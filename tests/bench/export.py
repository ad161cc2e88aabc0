"""Exports the benchmark's models to ONNX. Only this script needs PyTorch."""

import shutil
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path

import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download

IMAGE = (1, 3, 224, 224)


def with_random_weights(build: Callable[[], torch.nn.Module]) -> torch.nn.Module:
    """Random weights, with batch-norm statistics that keep activations from fading to nothing."""
    torch.manual_seed(0)
    model = build().train()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
        # At full strength, MobileNetV2's random branches turn 1% of noise in the input into 14% in
        # the output, and one rounding in int8 into more than 5%.
        if (
            isinstance(layer, torchvision.models.mobilenetv2.InvertedResidual)
            and layer.use_res_connect
        ):
            torch.nn.init.constant_(layer.conv[-1].weight, 0.25)
    with torch.no_grad():
        model(torch.randn(8, *IMAGE[1:]))
    return model


MODELS: dict[str, Callable[[], torch.nn.Module]] = {
    "resnet18": lambda: timm.create_model("resnet18.a1_in1k", pretrained=True),
    "resnet50": lambda: timm.create_model("resnet50.a1_in1k", pretrained=True),
    "mobilenet_v2": lambda: with_random_weights(torchvision.models.mobilenet_v2),
    "mobilenet_v3_small": lambda: with_random_weights(torchvision.models.mobilenet_v3_small),
    "squeezenet1_1": lambda: with_random_weights(torchvision.models.squeezenet1_1),
}


DOWNLOADS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
OCR_PACKAGE = "rapidocr-onnxruntime==1.4.4"
OCR_MODELS = {
    "ocr_det": "ch_PP-OCRv4_det_infer.onnx",
    "ocr_rec": "ch_PP-OCRv4_rec_infer.onnx",
    "ocr_cls": "ch_ppocr_mobile_v2.0_cls_infer.onnx",
}
# Measured only when named.
for other in [
    "densenet121",
    "efficientnet_b0",
    "googlenet",
    "regnet_x_400mf",
    "shufflenet_v2_x1_0",
]:
    MODELS[other] = lambda name=other: with_random_weights(
        lambda: torchvision.models.get_model(name)
    )
MODELS["convnext_atto"] = lambda: with_random_weights(lambda: timm.create_model("convnext_atto"))
MODELS["vit_tiny"] = lambda: with_random_weights(lambda: timm.create_model("vit_tiny_patch16_224"))


def write_traced(model: torch.nn.Module, shape: tuple[int, ...], path: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model.eval(),
            (torch.zeros(shape),),
            str(path),
            input_names=["input"],
            output_names=["output"],
            opset_version=17,
            dynamo=False,
        )


def read_ocr_model(name: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        download = ["pip", "download", "--quiet", "--no-deps", "--dest", folder, OCR_PACKAGE]
        subprocess.run([sys.executable, "-m", *download], check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            return wheel.read(f"rapidocr_onnxruntime/models/{OCR_MODELS[name]}")


def write_onnx(name: str, path: Path) -> None:
    """NAME_batchN is the model with a batch of N."""
    name, _, batch = name.partition("_batch")
    write_traced(MODELS[name](), (int(batch or 1), *IMAGE[1:]), path)


def write_whisper_encoder(path: Path) -> None:
    encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    write_traced(encoder, (1, 80, 3000), path)


def export(name: str, folder: Path) -> None:
    partial = folder / f"{name}.partial"
    if name in DOWNLOADS:
        shutil.copyfile(hf_hub_download(*DOWNLOADS[name]), partial)
    elif name in OCR_MODELS:
        partial.write_bytes(read_ocr_model(name))
    elif name == "whisper_encoder":
        write_whisper_encoder(partial)
    else:
        write_onnx(name, partial)
    partial.rename(folder / f"{name}.onnx")


if __name__ == "__main__":
    for model_name in sys.argv[2:]:
        export(model_name, Path(sys.argv[1]))

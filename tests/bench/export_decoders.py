"""Exports or downloads the models of the decoders' benchmark, each as its makers say.

Usage: python -m tests.bench.export_decoders FOLDER NAME
"""

import json
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

SMOL, WHISPER = "HuggingFaceTB/SmolLM2-135M-Instruct", "Xenova/whisper-tiny"
# Optimum needs an older transformers than ours, and accelerate to store tied weights once.
OPTIMUM = ["optimum-onnx==0.1.0", "optimum==2.1.0", "transformers==4.57.6", "accelerate==1.16.0"]


def run(*command: str | Path, cwd: Path | None = None) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr, cwd=cwd)


def smol(target: Path) -> None:
    """Its environment lies over this one, to share PyTorch."""
    environment = target.with_name("optimum")
    venv.create(environment, with_pip=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    (packages / "benchmark.pth").write_text("\n".join(p for p in sys.path if "site-packages" in p))
    run(environment / "bin" / "pip", "install", "-q", "--no-warn-conflicts", *OPTIMUM)
    export = [environment / "bin" / "optimum-cli", "export", "onnx"]
    run(*export, "-m", SMOL, "--task", "text-generation-with-past", target)


def smol_q4(target: Path) -> None:
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", SMOL]
    options = ["-p", "int4", "-e", "cpu", "--extra_options", "hf_token=false"]
    run(*builder, "-o", target, *options, cwd=target.parent)


def whisper(target: Path) -> None:
    models = ["onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx"]
    for name in [*models, "tokenizer.json", "generation_config.json"]:
        hf_hub_download(WHISPER, name, local_dir=target)


def describe_llama(writer: gguf.GGUFWriter, config: dict, vocabulary: dict) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary["vocab"], key=vocabulary["vocab"].get))
    writer.add_token_merges(
        [m if isinstance(m, str) else " ".join(m) for m in vocabulary["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def smol_gguf(target: Path) -> None:
    """Every matrix is Q4_0, as every one in the ONNX file is of 4 bits in blocks of 32."""
    config, tokenizer = (
        json.loads(Path(hf_hub_download(SMOL, name)).read_text())
        for name in ("config.json", "tokenizer.json")
    )
    writer = gguf.GGUFWriter(whole := target.with_name("float32.gguf"), "llama")
    describe_llama(writer, config, tokenizer["model"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, tensor in load_file(hf_hub_download(SMOL, "model.safetensors")).items():
        weights = tensor.float().numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, and not halves
            halves = weights.reshape(-1, 2, half, weights.shape[1])
            weights = np.ascontiguousarray(halves.swapaxes(1, 2)).reshape(weights.shape)
        writer.add_tensor(names.get_name(name, [".weight"]), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    target.mkdir()
    run("llama-quantize", "--pure", whole, target / "model.gguf", "Q4_0")


if __name__ == "__main__":
    folder, wanted = Path(sys.argv[1]).resolve(), sys.argv[2]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:  # so that no half of a model stays
        exporters = {export.__name__: export for export in (smol, smol_q4, whisper, smol_gguf)}
        exporters[wanted](Path(scratch, wanted))
        Path(scratch, wanted).rename(folder / wanted)

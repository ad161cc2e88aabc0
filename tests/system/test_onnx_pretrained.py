"""Models that other people trained, on real inputs, against ONNX Runtime."""

import numpy as np
import pytest

from tests.support.daemon import ROOT, Daemon, relative_error
from tests.support.exporting import export_with
from tests.support.models import onnxruntime_session, random_tensor
from tests.support.speech import speak

FOLDER = ROOT / "build" / "pretrained"


def exported(name):
    """The model's path and a real input. They are made once, with the benchmark's PyTorch."""
    if not (FOLDER / f"{name}.npz").exists():
        export_with("pretrained", FOLDER, name)
    return FOLDER / f"{name}.onnx", dict(np.load(FOLDER / f"{name}.npz"))


def assert_matches(path, requests):
    reference, worst = onnxruntime_session(path), 0
    with Daemon(path) as daemon:
        for inputs in requests:
            got = daemon.infer(path.stem, inputs)
            for name, want in reference(inputs).items():
                worst = max(worst, relative_error(got[name], want))
    print(f"{path.stem}: relative error at most {worst:.1e}")
    assert worst < 1e-4


@pytest.mark.long
@pytest.mark.parametrize("name", ["vit", "whisper_encoder", "detr"])
def test_transformer(name):
    path, inputs = exported(name)
    assert_matches(path, [inputs])


@pytest.mark.long
def test_minilm_at_every_length():
    path, text = exported("minilm")
    requests = [{name: ids[:, :length] for name, ids in text.items()} for length in range(1, 257)]
    padded = {name: ids.reshape(4, 64) for name, ids in text.items()}
    padded["attention_mask"] = (np.arange(64) < [[64], [40], [7], [1]]).astype(np.int64)
    assert_matches(path, [*requests, padded])


@pytest.mark.long
def test_a_detection_head_from_pytorch():
    path, inputs = exported("detection_head")
    assert_matches(path, [inputs | {"scores": inputs["scores"] * fade} for fade in (1, 0.91, 0)])


def listen(path, sound, rate):
    """The chance of speech in each chunk. Each runtime carries its own state along."""
    size, context = rate // 125 * 4, rate // 250
    reference, chances = onnxruntime_session(path), []
    state = own_state = np.zeros((2, 1, 128), np.float32)
    with Daemon(path) as daemon:
        for start in range(context, len(sound) - size, size):
            inputs = {"input": sound[None, start - context : start + size], "sr": np.array(rate)}
            want = reference(inputs | {"state": state})
            got = daemon.infer(path.stem, inputs | {"state": own_state})
            state, own_state = want["stateN"], got["stateN"]
            np.testing.assert_allclose(got["output"], want["output"], atol=1e-4)
            assert relative_error(own_state, state) < 1e-4
            chances.append(got["output"].item())
    return chances


@pytest.mark.parametrize("rate", [16000, 8000])
def test_silero_vad_on_a_stream_of_noise(test_data, rate):
    assert len(listen(test_data / "models" / "silero_vad.onnx", random_tensor(rate) / 9, rate)) > 30


@pytest.mark.long
def test_silero_vad_hears_speech_between_silences(test_data):
    sound = speak("Is anybody there? Please turn on the light in the kitchen.")
    chances = listen(test_data / "models" / "silero_vad.onnx", sound, 16000)
    assert max(chances[:20]) < 0.1 and max(chances) > 0.9 and chances[-1] < 0.1

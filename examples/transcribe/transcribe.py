"""Transcribes a sound file with Whisper. tensord keeps the decoder's caches."""

import argparse
import io
import json
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
import tensord
from numpy.typing import NDArray
from tokenizers import Tokenizer

Floats = NDArray[np.float32]
RATE, FFT_SIZE, HOP, BANDS = 16000, 400, 160, 80
WINDOW = 30 * RATE  # what the encoder hears at once


def read_sound(path: Path) -> Floats:
    """One channel, at Whisper's rate."""
    file = io.BytesIO(path.read_bytes())  # the path may be a pipe, in which the reader cannot seek
    channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
    return np.asarray(soxr.resample(channels.mean(axis=1), rate, RATE), np.float32)


def windows(sound: Floats) -> Iterator[Floats]:
    """Each ends at the quietest fifth of a second in its last five, to cut no word in two."""
    while len(sound) > WINDOW:
        loudness = np.square(sound[WINDOW - 5 * RATE : WINDOW]).reshape(25, -1).sum(axis=1)
        end = WINDOW - 5 * RATE + int((loudness.argmin() + 0.5) * RATE / 5)
        yield sound[:end]
        sound = sound[end:]
    yield sound


def log_mel(sound: Floats) -> Floats:
    """[1, bands, frames], on Slaney's scale: linear up to 1 kHz, at 15 mels, then logarithmic."""
    padded = np.pad(np.pad(sound, (0, WINDOW - len(sound))), FFT_SIZE // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, FFT_SIZE)[:-1:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(FFT_SIZE + 1)[:-1])) ** 2
    mels = np.linspace(0, 15 + 27 * np.log(RATE / 2000) / np.log(6.4), BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(FFT_SIZE, 1 / RATE)
    filters = [
        np.interp(hertz, [low, middle, high], [0, 2 / (high - low), 0])
        for low, middle, high in zip(edges, edges[1:], edges[2:], strict=False)
    ]
    levels = np.log10(np.maximum(np.array(filters) @ power.T, 1e-10))
    return np.asarray([np.maximum(levels, levels.max() - 8) / 4 + 1], np.float32)


def recognise(client: tensord.Client, sound: Floats, config: dict[str, Any]) -> list[int]:
    heard = client.infer("encoder", {"input_features": log_mel(sound)})["last_hidden_state"]
    sequence = uuid.uuid4().hex

    def step(token: int, is_first: bool = False, is_last: bool = False) -> Floats:
        inputs = {"input_ids": np.array([[token]], np.int64)}
        outputs = client.infer(
            "decoder",
            inputs | {"encoder_hidden_states": heard} if is_first else inputs,
            ["logits"],
            sequence_id=sequence,
            sequence_start=is_first,
            sequence_end=is_last,
        )
        return np.asarray(outputs["logits"][0, -1])

    # The first step tells the language, and whether anybody speaks.
    logits = step(config["decoder_start_token_id"], is_first=True)
    end, no_timestamps = config["eos_token_id"], config["no_timestamps_token_id"]
    odds = np.exp(logits - logits.max())
    is_speech = odds[no_timestamps - 1] < 0.6 * odds.sum()
    step(max(config["lang_to_id"].values(), key=lambda token: logits[token]))
    step(config["task_to_id"]["transcribe"])
    tokens: list[int] = []
    token = no_timestamps
    while is_speech and len(tokens) < config["max_length"] // 2:
        logits = step(token)
        logits[
            config["suppress_tokens"] + ([] if tokens else config["begin_suppress_tokens"])
        ] = -1e9
        if (token := int(logits[: end + 1].argmax())) == end:
            break
        tokens.append(token)
    step(end, is_last=True)
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="WAV, FLAC, Ogg or MP3, of any rate and length")
    parser.add_argument("--folder", type=Path, default=Path(__file__).with_name("model"))
    args = parser.parse_args()
    if not (path := args.folder / "tokenizer.json").exists():
        parser.error(f"there is no {path}: README.md says how to download the model")
    tokenizer = Tokenizer.from_file(str(path))
    try:
        config = json.loads(path.with_name("generation_config.json").read_text())
        with tensord.Client() as client:
            for window in windows(read_sound(args.file)):
                if text := tokenizer.decode(recognise(client, window, config)).strip():
                    print(text, flush=True)
    except soundfile.LibsndfileError as error:
        sys.exit(f"transcribe: {args.file}: {error.error_string}")
    except (OSError, tensord.Error) as error:
        sys.exit(f"transcribe: {error}")


if __name__ == "__main__":
    main()

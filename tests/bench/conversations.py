"""A decoder's conversations: in tensord, and in each way that ONNX Runtime can hold its cache."""

import itertools
import os
from collections.abc import Callable

import numpy as np
from onnxruntime import InferenceSession, OrtValue

from clients.python import tensord
from tests.bench.peers import Inputs

Step = Callable[[list[int]], np.ndarray]  # takes further tokens, and gives the last one's logits
Start = Callable[[], Step]  # begins a conversation
SEQUENCES = itertools.count(1)
MAX_LENGTH = 1100


def in_tensord(client: tensord.Client, model: str, given: Inputs | None = None) -> Start:
    """Each conversation takes the place of the one before. Its first request carries `given`."""
    sequence = f"{os.getpid()}-{next(SEQUENCES)}"

    def start() -> Step:
        is_first = True

        def step(tokens: list[int]) -> np.ndarray:
            nonlocal is_first
            inputs = {"input_ids": np.array([tokens])} | (given or {} if is_first else {})
            outputs = client.infer(
                model, inputs, ["logits"], sequence_id=sequence, sequence_start=is_first
            )
            is_first = False
            return outputs["logits"][0, -1]

        return step

    return start


def empty_caches(session: InferenceSession, length: int = 0) -> Inputs:
    """The model builder only names the size of a head, which is 64 in all of these models."""
    pasts = [port for port in session.get_inputs() if port.name.startswith("past_key_values")]
    return {port.name: np.zeros((1, port.shape[1], length, 64), np.float32) for port in pasts}


def present_of(past: str) -> str:
    return past.replace("past_key_values", "present")


def step_inputs(names: set[str], tokens: list[int], past: int) -> Inputs:
    makers = {
        "input_ids": lambda: np.array([tokens]),
        "attention_mask": lambda: np.ones((1, past + len(tokens)), np.int64),
        "position_ids": lambda: np.arange(past, past + len(tokens))[np.newaxis],
        "use_cache_branch": lambda: np.array([past > 0]),
    }
    return {name: make() for name, make in makers.items() if name in names}


def passing_caches(session: InferenceSession, given: Inputs, as_arrays: bool) -> Start:
    """Each step's presents are the next one's pasts, as arrays or as ONNX Runtime's own values."""
    names = {port.name for port in session.get_inputs()}
    run = session.run if as_arrays else session.run_with_ort_values

    def wrapped(inputs: Inputs) -> dict:
        return (
            inputs if as_arrays else {k: OrtValue.ortvalue_from_numpy(x) for k, x in inputs.items()}
        )

    def start() -> Step:
        pasts = list(empty_caches(session))
        feeds, length = wrapped(empty_caches(session) | given), 0

        def step(tokens: list[int]) -> np.ndarray:
            nonlocal length, pasts
            inputs = wrapped(step_inputs(names, tokens, length))
            logits, *presents = run(["logits", *map(present_of, pasts)], feeds | inputs)
            feeds.update(zip(pasts, presents, strict=True))
            pasts = [name for name in pasts if ".encoder." not in name]  # those are computed once
            length += len(tokens)
            return (logits if as_arrays else logits.numpy())[0, -1]

        return step

    return start


def sharing_buffers(session: InferenceSession) -> Start:
    """As onnxruntime-genai runs GroupQueryAttention: it appends to a past that is the present."""
    names, binding = {port.name for port in session.get_inputs()}, session.io_binding()
    binding.bind_output("logits")
    buffers = {
        k: OrtValue.ortvalue_from_numpy(x) for k, x in empty_caches(session, MAX_LENGTH).items()
    }
    for name, buffer in buffers.items():
        binding.bind_ortvalue_input(name, buffer)
        binding.bind_ortvalue_output(present_of(name), buffer)
    width = session.get_outputs()[0].shape[-1]
    one_row = np.empty((1, 1, width), np.float32)

    def start() -> Step:
        length = 0

        def step(tokens: list[int]) -> np.ndarray:
            nonlocal length
            assert buffers  # the binding does not keep their memory alive
            inputs = step_inputs(names, tokens, length)
            for name, value in inputs.items():
                binding.bind_cpu_input(name, value)
            logits = one_row if len(tokens) == 1 else np.empty((1, len(tokens), width), np.float32)
            binding.bind_ortvalue_output("logits", OrtValue.ortvalue_from_numpy(logits))
            session.run_with_iobinding(binding)
            length += len(tokens)
            return logits[0, -1]

        return step

    return start


def in_onnxruntime(session: InferenceSession, given: Inputs, can_share: bool) -> dict[str, Start]:
    ways = {
        "arrays": passing_caches(session, given, as_arrays=True),
        "OrtValues": passing_caches(session, given, as_arrays=False),
    }
    return ways | ({"shared buffers": sharing_buffers(session)} if can_share else {})


def generate(start: Start, prompt: list[int], steps: int) -> list[int]:
    """The likeliest token after the prompt, and after each of so many steps."""
    step = start()
    tokens = [int(step(prompt).argmax())]
    for _ in range(steps):
        tokens.append(int(step(tokens[-1:]).argmax()))
    return tokens


def logits_along(start: Start, prompt: list[int], tokens: list[int]) -> np.ndarray:
    step = start()
    return np.array([step(part).copy() for part in [prompt, *([token] for token in tokens)]])

"""TFLite's fused recurrent layers against LiteRT, over several requests of one sequence."""

import numpy as np
import pytest

from tests.support.daemon import Daemon, refusal
from tests.support.free_shapes import compile_waits
from tests.support.tflite import Reference, assert_close
from tests.support.tflite_network import RELU, TANH, Network

BATCH, STEPS, FEATURES, UNITS = 2, 4, 5, 6


def reals(net, *shape):
    return net.random.uniform(-0.8, 0.8, shape).astype(np.float32)


def states(net, count):
    return [net.variable("float32", (BATCH, UNITS)) for _ in range(count)]


def plain_direction(net):
    shapes = [(UNITS, FEATURES), (UNITS, UNITS), (UNITS,)]
    return [reals(net, *shape) for shape in shapes] + states(net, 1)


def lstm_weights(net, coupled=False, peepholes=False, diagonal=False):
    """With `coupled` gates there is no input gate. The projection is omitted."""

    def gates(count, *shape):
        return [None if coupled and not gate else reals(net, *shape) for gate in range(count)]

    recurrent = gates(4, UNITS) if diagonal else gates(4, UNITS, UNITS)
    from_cell = gates(3, UNITS) if peepholes else [None] * 3
    return [*gates(4, UNITS, FEATURES), *recurrent, *from_cell, *gates(4, UNITS), None, None]


def plain_layers(net):
    net.apply("RNN", [net.image(BATCH, FEATURES), *plain_direction(net)], "RNN")
    for time_major, activation in [(False, TANH), (True, RELU)]:
        x = net.image(*((STEPS, BATCH) if time_major else (BATCH, STEPS)), FEATURES)
        options = {"timeMajor": time_major, "fusedActivationFunction": activation}
        inputs = [x, *plain_direction(net)]
        net.apply("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, "SequenceRNN", **options)
        inputs = [x, *plain_direction(net), *plain_direction(net), None, None, None]
        options |= {"mergeOutputs": time_major, "count": 2 - time_major}
        net.apply("BIDIRECTIONAL_SEQUENCE_RNN", inputs, "BidirectionalSequenceRNN", **options)
    weights = [reals(net, 2 * UNITS, FEATURES), reals(net, 2 * UNITS, 3), reals(net, UNITS)]
    inputs = [net.image(BATCH, FEATURES), *weights, net.variable("float32", (BATCH, 6 * UNITS))]
    net.apply("SVDF", inputs, "SVDF", rank=2, fusedActivationFunction=RELU)


def lstm_layers(net):
    weights = lstm_weights(net, coupled=True, peepholes=True)
    inputs = [net.image(BATCH, FEATURES), *weights, *states(net, 2)]
    net.apply("LSTM", inputs, "LSTM", fusedActivationFunction=TANH, projClip=1)
    for time_major, activation in [(False, TANH), (True, RELU)]:
        x = net.image(*((STEPS, BATCH) if time_major else (BATCH, STEPS)), FEATURES)
        options = {"timeMajor": time_major, "fusedActivationFunction": activation, "cellClip": 0.7}
        weights = lstm_weights(net, peepholes=not time_major, diagonal=time_major)
        inputs = [x, *weights, *states(net, 2), *[None] * 4]
        table, diagonal = "UnidirectionalSequenceLSTM", {"diagonalRecurrentTensors": time_major}
        net.apply("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, table, **options, **diagonal)
        inputs = [x, *lstm_weights(net), *lstm_weights(net), *states(net, 4), *[None] * 9]
        options |= {"mergeOutputs": time_major, "count": 2 - time_major}
        net.apply("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, "BidirectionalSequenceLSTM", **options)


CASES = [(plain_layers, "float32"), (lstm_layers, "float32")]


@pytest.mark.parametrize(("family", "dtype"), CASES)
def test_layers_match_litert_over_a_sequence(family, dtype, tmp_path):
    net = Network(dtype)
    family(net)
    net.assert_matches_litert(tmp_path, requests=4)


@pytest.mark.parametrize(("family", "dtype"), CASES)
def test_one_program_takes_any_number_of_steps(family, dtype, tmp_path):
    net = Network(dtype)
    family(net)
    ports = [net.graph.tensors[index] for index in net.graph.inputs]
    for port in ports:
        port.shapeSignature = [-1 if n in (BATCH, STEPS) else n for n in port.shape]
    path = net.save(tmp_path / "net.tflite")
    with Daemon(path) as daemon:
        for steps in (1, 3, 11):
            shapes = {port.name: [steps if n == STEPS else n for n in port.shape] for port in ports}
            reference = Reference(path, shapes=shapes)
            inputs = reference.random_inputs(net.random)
            outputs = daemon.infer("net", inputs)
            for name, want in reference(inputs).items():
                assert_close(outputs[name], want, what=f"{name} at {steps} steps")
        with refusal(400, "t0[0]"):  # the state has a batch of its own
            daemon.infer("net", inputs | {"t0": inputs["t0"][:1]})
        assert compile_waits(daemon) == 0


def test_a_request_of_no_sequence_starts_afresh(tmp_path):
    net = Network("float32")
    inputs = [net.image(BATCH, STEPS, FEATURES), *plain_direction(net)]
    y = net.apply("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, "SequenceRNN")
    path = net.save(tmp_path / "net.tflite")
    with Daemon(path) as daemon:
        for _ in range(2):
            reference = Reference(path)
            inputs = reference.random_inputs(net.random)
            outputs = daemon.infer("net", inputs)
            assert list(outputs) == [f"t{y.index}"]
            assert_close(*outputs.values(), *reference(inputs).values())

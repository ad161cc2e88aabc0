"""TFLite models with free dimensions, with sizes from the data, and at other batches."""

import copy
import json

import numpy as np
import pytest

from tests.support.daemon import Daemon, RequestError, refusal, run
from tests.support.free_shapes import compile_waits
from tests.support.tflite import Model, Reference, assert_close
from tests.support.tflite_network import RELU, Network
from tests.system import test_tflite_operators, test_tflite_stablehlo
from tests.system.test_tflite import STATELESS_MODELS
from tests.system.test_tflite_schema import name_of

# The inputs that hold sizes, which the data may give.
SIZE_INPUTS = {
    "BATCH_TO_SPACE_ND": [2], "BROADCAST_ARGS": [0, 1], "BROADCAST_TO": [1],
    "CONV_3D_TRANSPOSE": [0], "FILL": [0], "MIRROR_PAD": [1], "NON_MAX_SUPPRESSION_V4": [2],
    "NON_MAX_SUPPRESSION_V5": [2], "ONE_HOT": [1], "PAD": [1], "PADV2": [1], "RANGE": [0, 1, 2],
    "RESHAPE": [1], "RESIZE_BILINEAR": [1], "RESIZE_NEAREST_NEIGHBOR": [1], "SCATTER_ND": [2],
    "SEGMENT_SUM": [1], "SLICE": [1, 2], "SPACE_TO_BATCH_ND": [2], "SPARSE_TO_DENSE": [1],
    "SPLIT_V": [1], "STRIDED_SLICE": [1, 2], "TILE": [1], "TOPK_V2": [1], "TRANSPOSE_CONV": [0],
    "UNSORTED_SEGMENT_MAX": [2], "UNSORTED_SEGMENT_SUM": [2],
}  # fmt: skip
# Their weights decide their inputs' channels.
WITH_CHANNELS = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"}
# LiteRT runs these on shapes that do not fit, such as an image that is smaller than the window.
UNCHECKED = {"AVERAGE_POOL_2D", "MATRIX_SET_DIAG", "MAX_POOL_2D", "STABLEHLO_GATHER",
             "STABLEHLO_SCATTER", "STRIDED_SLICE"}  # fmt: skip


def cut_out(net, node):
    """A model of one node and of what leads to it. The others would each pin some extent."""
    part = copy.deepcopy(net)
    needed, kept = set(node.outputs), []
    for each in reversed(part.graph.operators):
        if needed & set(each.outputs):
            needed |= set(each.inputs)
            kept.insert(0, each)
    part.graph.operators, part.graph.outputs = kept, list(node.outputs)
    part.graph.inputs = [index for index in part.graph.inputs if index in needed]
    part.checks = {f"t{index}": net.checks[f"t{index}"] for index in node.outputs}
    part.given = {name: values for name, values in net.given.items() if int(name[1:]) in needed}
    return part


def constant_sizes(net, node):
    """Their places among the node's inputs."""
    places = SIZE_INPUTS.get(name_of(net, node), [])
    return [i for i, x in enumerate(node.inputs) if i in places and net.graph.tensors[x].buffer]


def feed_sizes(part):
    """Makes inputs of the last node's constant sizes."""
    node = part.graph.operators[-1]
    for place in constant_sizes(part, node):
        tensor = part.graph.tensors[node.inputs[place]]
        dtype = "int32" if tensor.type else "float32"
        values = np.frombuffer(part.file.buffers[tensor.buffer].data, dtype)
        node.inputs[place] = part.fed(values.reshape(tensor.shape), dtype).index


def free_dimensions(part):
    """All of them, but for channels, and for a 1 that may be there to be broadcast."""
    tensors = [part.graph.tensors[i] for i in part.graph.inputs if f"t{i}" not in part.given]
    for tensor in tensors:
        is_alone = len(tensors) == 1
        tensor.shapeSignature = [-1 if is_alone or n > 1 else 1 for n in tensor.shape]
        if name_of(part, part.graph.operators[0]) in WITH_CHANNELS:
            tensor.shapeSignature[-1] = tensor.shape[-1]
    return tensors


def other_shapes(tensors):
    """The stored shapes, and those with one extent changed wherever it is free, with its value."""
    free = {t.name: list(zip(t.shape, t.shapeSignature, strict=True)) for t in tensors}
    extents = sorted({n for axes in free.values() for n, mark in axes if mark < 0})
    for old, new in [(0, 0), *((n, m) for n in extents for m in {1, n + 1, 2 * n + 6} - {n})]:
        yield (
            new,
            {
                name: [new if (n, mark) == (old, -1) else n for n, mark in axes]
                for name, axes in free.items()
            },
        )


def compare_at_other_sizes(part, path):
    tensors, op = free_dimensions(part), name_of(part, part.graph.operators[-1])
    part.save(path)
    with Daemon(path) as daemon:
        for changed, shapes in other_shapes(tensors):
            try:
                reference = Reference(path, part.kernels, shapes)
                wanted = reference(inputs := reference.random_inputs(part.random) | part.given)
            except (RuntimeError, ValueError):
                assert changed, "LiteRT must run the stored shapes"
                continue
            waits = compile_waits(daemon)
            try:
                outputs = daemon.infer("net", inputs)
            except RequestError as error:
                assert changed and op in UNCHECKED and error.status == 400, error
                continue
            for name, (steps, what) in part.checks.items():
                assert_close(outputs[name], wanted[name], steps, f"{what} at {shapes}")
            # An extent that is broadcast or squeezed only now needs a program of its own.
            assert changed == 1 or compile_waits(daemon) == waits, daemon.models["net"]["shapes"]


SAMPLE = {
    "convolutions-1-CONV_2D-float32", "convolutions-4-DEPTHWISE_CONV_2D-int8",
    "convolutions-6-TRANSPOSE_CONV-float32-fed", "pools-0-AVERAGE_POOL_2D-int8",
    "pools-4-MEAN-int8", "resizing-3-RESIZE_NEAREST_NEIGHBOR-float32-fed",
    "movement-4-SPLIT_V-float32-fed", "speech_features-0-AudioSpectrogram-float32",
}  # fmt: skip


def operator_cases():
    for family, dtype in test_tflite_operators.CASES + test_tflite_stablehlo.CASES:
        family(net := Network(dtype))
        if family is test_tflite_operators.mediapipe:
            net.checks.popitem()  # XNNPACK cannot resize a pool whose positions leave it
        for number, node in enumerate(net.graph.operators):
            is_inner = (
                family is test_tflite_operators.inverted_residuals
                and number < len(net.graph.operators) - 1
            )
            if is_inner or f"t{node.outputs[0]}" not in net.checks:
                continue
            name = name_of(net, node)
            for fed in [False, True] if constant_sizes(net, node) else [False]:
                label = f"{family.__name__}-{number}-{name}-{dtype}{'-fed' * fed}"
                marks = [] if label in SAMPLE else [pytest.mark.long]
                yield pytest.param(net, node, fed, id=label, marks=marks)


@pytest.mark.parametrize(("net", "node", "fed"), list(operator_cases()))
def test_operators_match_litert_at_other_sizes(net, node, fed, tmp_path):
    part = cut_out(net, node)
    if fed:
        feed_sizes(part)
    compare_at_other_sizes(part, tmp_path / "net.tflite")


@pytest.mark.parametrize(
    "name",
    ["lite_lstm", "lite_nms", "lite_old_file_other_batch", "lite_pnet_free", "lite_q_range_free"],
)
def test_converted_models_give_litert_s_stored_answers(test_data, name):
    path = test_data / "cases" / "shapes" / f"{name}.tflite"
    arrays = np.load(path.with_suffix(".npz"))
    with Daemon(path) as daemon:
        got = daemon.infer(name, {"x": arrays["in_x"]})["Identity"]
    assert_close(got, arrays["out_Identity"])


def test_one_program_takes_pictures_of_any_size(test_data):
    path = test_data / "cases" / "shapes" / "lite_pnet_free.tflite"
    random = np.random.default_rng(0)
    with Daemon(path) as daemon:
        assert daemon.get("/v2/models/lite_pnet_free")["inputs"][0]["shape"] == [-1, -1, -1, 3]
        for shape in [(1, 12, 12, 3), (2, 33, 47, 3), (1, 101, 14, 3)]:
            reference = Reference(path, shapes={"x": shape})
            inputs = reference.random_inputs(random)
            got = daemon.infer("lite_pnet_free", inputs)["Identity"]
            assert_close(got, reference(inputs)["Identity"])
        with refusal(400, "x[1]"):
            daemon.infer("lite_pnet_free", {"x": np.zeros((1, 2, 20, 3), np.float32)})
        assert compile_waits(daemon) == 0


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.long] * (n != "kws_ref_model")) for n in STATELESS_MODELS],
)
def test_mlperf_tiny_matches_litert_in_batches(test_data, name):
    path, random = test_data / "models" / f"{name}.tflite", np.random.default_rng(0)
    ((port, one),) = Reference(path).random_inputs(random).items()
    with Daemon(path) as daemon:
        for batch in (1, 2, 3):
            reference = Reference(path, shapes={port: (batch, *one.shape[1:])})
            inputs = reference.random_inputs(random)
            (got,), (want,) = daemon.infer(name, inputs).values(), reference(inputs).values()
            assert_close(got, want, STATELESS_MODELS[name])
        assert compile_waits(daemon) == 0


def test_an_older_file_keeps_its_metadata_and_takes_other_batches(test_data):
    name, random = "lite_old_file_other_batch", np.random.default_rng(0)
    path = test_data / "cases" / "shapes" / f"{name}.tflite"
    with Daemon(path) as daemon:
        for batch, waits in [(1, 0), (3, 1), (2, 1), (1, 1)]:
            inputs = {"x": random.standard_normal((batch, 8, 8, 3), np.float32)}
            got = daemon.infer(name, inputs)["Identity"]
            assert_close(got, Reference(path)(inputs)["Identity"])
            assert compile_waits(daemon) == waits
        metadata = daemon.get(f"/v2/models/{name}")
        assert metadata["inputs"][0]["shape"] == [1, 8, 8, 3]
        assert metadata["outputs"][0]["shape"] == [1, 5]
        with refusal(400, "its shape is [1, 9, 8, 3], but the model takes [1, 8, 8, 3]"):
            daemon.infer(name, {"x": np.zeros((1, 9, 8, 3), np.float32)})


def test_an_older_file_that_pins_its_batch_says_where(tmp_path):
    model = Model()
    x, y = model.input("float32", [1, 2, 3], name="x"), model.tensor("float32", [1, 6], name="flat")
    model.node("RESHAPE", [x, [1, 6]], [y])
    model.output(y)
    with Daemon(model.save(tmp_path / "net.tflite")) as daemon:
        with refusal(400, '"flat"'):
            daemon.infer("net", {"x": np.zeros((2, 2, 3), np.float32)})
        assert daemon.infer("net", {"x": np.ones((1, 2, 3), np.float32)})["flat"].sum() == 6


def test_a_model_with_state_keeps_its_batch(test_data):
    path = test_data / "models" / "okay_nabu.tflite"
    ports = json.loads(run("tensorc", "--describe", "--json", path).stdout)["inputs"]
    assert not any("takes_any_batch" in port for port in ports)


def free_input(net, *signature):
    x = net.image(*(abs(n) for n in signature))
    net.graph.tensors[x.index].shapeSignature = list(signature)
    return x


def test_check_traces_a_model_whose_batch_is_free(tmp_path):
    net = Network("float32")
    x = free_input(net, -1, 4)
    net.apply("RESHAPE", [x, [3, 4]])  # only the stored batch does not fit
    assert "is supported" in run("tensorc", "--check", net.save(tmp_path / "net.tflite")).stdout
    net.apply("TOPK_V2", [x, [5]])
    checked = run("tensorc", "--check", net.save(tmp_path / "net.tflite"), check=False)
    assert checked.returncode == 1 and "k is 5, but there are 4 elements" in checked.stdout


def assert_serves(net, requests, folder):
    """Each request is a shape or the values for each input. One program must serve them all."""
    path, names = net.save(folder / "net.tflite"), [f"t{index}" for index in net.graph.inputs]
    with Daemon(path) as daemon:
        for request in requests:
            given = dict(zip(names, request, strict=True))
            shapes = {k: v if isinstance(v, tuple) else v.shape for k, v in given.items()}
            reference = Reference(path, net.kernels, shapes)
            inputs = reference.random_inputs(net.random)
            inputs |= {k: v for k, v in given.items() if not isinstance(v, tuple)}
            outputs, wanted = daemon.infer("net", inputs), reference(inputs)
            for name, (steps, what) in net.checks.items():
                assert_close(outputs[name], wanted[name], steps, f"{what} for {request}")
        assert compile_waits(daemon) == 0


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_an_encoder_and_decoder_take_any_picture(dtype, tmp_path):
    """Keras works the sizes of its upsampling layers out from SHAPE."""
    net = Network(dtype)
    x = free_input(net, -1, -1, -1, 3)
    small = net.convolve(x, 3, 8, (3, 3), stride=2, act=RELU)
    shape = net.inner("SHAPE", [small], "int32", "Shape", outType=2)
    doubled = net.inner("MUL", [shape, [1, 2, 2, 1]], "int32", "Mul")
    weights, bias = net.weights(small, (8, 3, 3, 8))
    inputs, to = [doubled, weights, small, bias], net.like(small)
    large = net.apply("TRANSPOSE_CONV", inputs, "TransposeConv", to=to, strideH=2, strideW=2)
    size = net.inner("SLICE", [doubled, [1], [2]], "int32")
    resized = net.apply("RESIZE_NEAREST_NEIGHBOR", [small, size], "ResizeNearestNeighbor")
    both = net.apply("CONCATENATION", [large, resized], "Concatenation", axis=3)
    net.apply("MEAN", [both, [1, 2]], "Reducer", to=net.spanning(3))
    assert_serves(net, [[(1, 16, 16, 3)], [(2, 9, 22, 3)], [(1, 1, 1, 3)]], tmp_path)


def test_the_data_decides_how_many_rows_are_kept(tmp_path):
    net = Network("float32")
    x, least = free_input(net, -1, 4), net.fed(0, "float32")
    scores = net.inner("REDUCE_MAX", [x, [1]], "float32", "Reducer")
    places = net.apply("WHERE", [net.inner("GREATER", [scores, least], "bool")], dtype="int64")
    rows = net.apply("GATHER", [x, net.inner("RESHAPE", [places, [-1]], "int64")], "Gather")
    net.apply("FULLY_CONNECTED", [rows, *net.weights(x, (3, 4))], "FullyConnected")
    requests = [[(n, 4), np.array(least, np.float32)] for n, least in [(30, 1), (7, -9), (5, 9)]]
    assert_serves(net, requests, tmp_path)


def test_the_data_gives_shapes_and_slices(tmp_path):
    net = Network("float32")
    x, shape, begin, size = free_input(net, -1, 6), *(net.fed([1, 1]) for _ in range(3))
    net.apply("RESHAPE", [x, shape])
    net.apply("SLICE", [x, begin, size])
    net.apply("STRIDED_SLICE", [x, begin, size, [1, 2]], "StridedSlice")
    net.apply("STRIDED_SLICE", [x, size, begin, [1, -1]], "StridedSlice", shrinkAxisMask=1)
    lists = [([3, 8], [0, 1], [2, 5]), ([-1, 2], [1, 2], [-1, -1]), ([12, -1], [3, 0], [0, 4])]
    assert_serves(net, [[(4, 6), *np.int32(each)] for each in lists], tmp_path)
    with Daemon(tmp_path / "net.tflite") as daemon, refusal(400, '"t5"'):
        inputs = [np.zeros((4, 6), np.float32), *np.int32([[3, 8], [3, 0], [2, 1]])]
        daemon.infer("net", {f"t{i}": values for i, values in enumerate(inputs)})


def test_no_rows_keep_their_width(tmp_path):
    net = Network("float32")
    x, least = net.image(5, 4), net.fed(0, "float32")
    scores = net.inner("REDUCE_MAX", [x, [1]], "float32", "Reducer")
    places = net.inner("WHERE", [net.inner("GREATER", [scores, least], "bool")], "int64")
    net.apply("SQUEEZE", [places], "Squeeze", dtype="int64")
    net.apply("RESHAPE", [net.inner("SLICE", [x, [0, 0], [0, 4]], "float32"), [0, -1]])
    assert_serves(net, [[(5, 4), np.array(least, np.float32)] for least in (9, -9)], tmp_path)


def test_a_convolution_has_groups_after_a_shape_from_the_data(tmp_path):
    net = Network("float32")
    inputs = [net.image(48), net.fed([1, 3, 4, 4])]
    x = net.inner("RESHAPE", inputs, "float32", shape=(1, 3, 4, 4))
    net.apply("CONV_2D", [x, *net.weights(x, (6, 1, 1, 2))], "Conv2D", strideH=1, strideW=1)
    assert_serves(net, [[(48,), np.int32(s)] for s in ([1, 3, 4, 4], [2, -1, 2, 4])], tmp_path)


def test_a_row_that_is_all_masked_has_equal_weights_in_any_batch(tmp_path):
    net = Network("float32")
    mask = net.fed([[0, -np.inf, 0], [-np.inf] * 3], "float32")
    scores = net.inner("ADD", [mask, free_input(net, -1, 2, 3)], "float32", "Add")
    net.apply("SOFTMAX", [scores], "Softmax", beta=1)
    assert_serves(net, [[net.given["t0"], (n, 2, 3)] for n in (3, 1)], tmp_path)


def test_mediapipe_s_transposed_convolution_needs_its_result_s_size(tmp_path):
    net = Network("float32")
    x = free_input(net, 1, -1, -1, 5)
    inputs = [x, *net.weights(x, (3, 2, 2, 5))]
    y = net.apply("Convolution2DTransposeBias", inputs, struct=[1, 2, 2], shape=(1, 1, 1, 3))
    net.graph.tensors[y.index].shapeSignature = [1, -1, -1, 3]
    refused = run("tensorc", net.save(tmp_path / "net.tflite"), check=False)
    assert refused.returncode == 1 and "the file does not tell its result's size" in refused.stderr


def test_a_range_counts_its_steps_in_float32(tmp_path):
    net = Network("float32")
    lists = [[0, 0.3, 0.1], [0, 1, 0.1], [0.1, 0.4, 0.1], [0.6, 0, -0.2]]
    ranges = [[np.array(x, np.float32) for x in bounds] for bounds in lists]
    for bounds in [[net.fed(0, "float32") for _ in range(3)], *ranges]:
        net.apply("RANGE", bounds, "Range", dtype="float32")
    assert_serves(net, ranges, tmp_path)

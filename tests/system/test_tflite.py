"""Whole TFLite models: other people's, against LiteRT's reference kernels, and damaged ones."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.support.daemon import Daemon, refusal, relative_error, run
from tests.support.tflite import Model, Reference, assert_close

# With the steps by which the output may differ: only a final softmax is not exact.
STATELESS_MODELS = {
    "ad01_int8": 0,
    "kws_ref_model": 1,
    "pretrainedResnet": 0,
    "pretrainedResnet_quant": 1,
    "vww_96_float": 0,
    "vww_96_int8": 1,
}


@pytest.mark.parametrize("name", STATELESS_MODELS)
def test_mlperf_tiny_matches_litert(test_data, name):
    path = test_data / "models" / f"{name}.tflite"
    reference, random = Reference(path), np.random.default_rng(0)
    with Daemon(path) as daemon:
        for _ in range(10):
            inputs = reference.random_inputs(random)
            outputs = daemon.infer(name, inputs)
            for output, want in reference(inputs).items():
                assert_close(outputs[output], want, STATELESS_MODELS[name])


MEDIAPIPE_MODELS = [
    "face_detection_full_range_sparse", "face_detection_short_range", "face_landmark",
    "hand_landmark_full", "hand_landmark_lite", "hand_recrop", "iris_landmark",
    "palm_detection_full", "palm_detection_lite", "pose_detection", "pose_landmark_full",
    "selfie_segmentation", "selfie_segmentation_landscape",
]  # fmt: skip


@pytest.fixture(scope="module")
def mediapipe(tmp_path_factory):
    """The models in its wheel, by name."""
    folder = tmp_path_factory.mktemp("mediapipe")
    wheel = ["--only-binary=:all:", "--python-version=3.11", "--platform=manylinux2014_x86_64"]
    download = ["download", "--quiet", "--no-deps", "--dest", folder, *wheel, "mediapipe==0.10.14"]
    subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        names = [name for name in archive.namelist() if name.endswith(".tflite")]
        return {Path(name).stem: archive.extract(name, folder) for name in names}


@pytest.mark.long
@pytest.mark.parametrize("name", MEDIAPIPE_MODELS)
def test_mediapipe_matches_litert(mediapipe, name):
    reference = Reference(mediapipe[name], "AUTO")
    inputs = reference.random_inputs(np.random.default_rng(0))
    with Daemon(mediapipe[name]) as daemon:
        outputs = daemon.infer(name, inputs)
    error = max(relative_error(outputs[port], want) for port, want in reference(inputs).items())
    print(f"{name}: {error:.1e}")
    assert error < 5e-4  # LiteRT's own kernels differ by 2e-4 in a score of 3e-7


@pytest.mark.long
def test_the_mediapipe_model_that_litert_cannot_run_is_refused(mediapipe):
    (name,) = mediapipe.keys() - MEDIAPIPE_MODELS
    with pytest.raises(RuntimeError, match="unresolved custom op"):
        Reference(mediapipe[name], "AUTO")
    assert "TransformLandmarks" in run("tensorc", "--check", mediapipe[name], check=False).stdout


@pytest.mark.parametrize(
    "name",
    ["conv_transpose_bias", "densify", "lite_gather_nd", "lite_mel", "lite_q_conv3d", "lite_topk"],
)
def test_converted_models_give_litert_s_stored_answers(test_data, name):
    path = test_data / "cases" / "loading" / f"{name}.tflite"
    arrays = np.load(path.with_suffix(".npz"))
    with Daemon(path) as daemon:
        outputs = daemon.infer(name, {k[3:]: v for k, v in arrays.items() if k.startswith("in_")})
    assert {f"out_{output}" for output in outputs} == {k for k in arrays if k.startswith("out_")}
    for output, got in outputs.items():
        assert_close(got, arrays[f"out_{output}"])


def test_an_index_out_of_range_fails_the_request(tmp_path):
    model = Model()
    table, ids = np.float32([[1, 2], [3, 4], [5, 6]]), model.input("int32", [1, 2], name="ids")
    model.node("GATHER", [table, ids], [rows := model.tensor("float32", name="rows")])
    model.node("GATHER_ND", [table, ids], [one := model.tensor("float32", name="one")])
    model.output(rows, one)
    with Daemon(model.save(tmp_path / "net.tflite")) as daemon:
        assert daemon.infer("net", {"ids": np.int32([[2, 1]])})["one"] == [6]
        with refusal(400, 'node "rows" (GATHER): an index is outside [0, 3)'):
            daemon.infer("net", {"ids": np.int32([[-1, 0]])})
        with refusal(400, 'node "one" (GATHER_ND): an index is outside [3, 2]'):
            daemon.infer("net", {"ids": np.int32([[0, 2]])})


@pytest.mark.parametrize(
    ("mask_shape", "mask_first"), [((2, 6, 6), False), ((6, 6), False), ((6, 6), True)]
)
def test_attention_over_left_padding_is_finite(tmp_path, mask_shape, mask_first):
    """As the converter for PyTorch writes it."""
    model = Model()
    x, seen = model.input("float32", (2, 6, 8), name="x"), model.input("bool", mask_shape, name="m")
    mask, scores, masked, weights, y = (model.tensor("float32") for _ in range(5))
    model.node("SELECT_V2", [seen, np.float32([0]), np.float32([-np.inf])], [mask])
    model.node("BATCH_MATMUL", [x, x], [scores], "BatchMatMul", adjY=True)
    model.node("ADD", [mask, scores] if mask_first else [scores, mask], [masked], "Add")
    model.node("SOFTMAX", [masked], [weights], "Softmax", beta=1.0)
    model.node("BATCH_MATMUL", [weights, x], [y], "BatchMatMul")
    model.output(y)
    path = model.save(tmp_path / "net.tflite")
    reference = Reference(path)
    inputs = reference.random_inputs(np.random.default_rng(0))
    inputs["m"] = np.broadcast_to(np.tri(6, dtype=bool) & (np.arange(6) >= 2), mask_shape).copy()
    ((name, want),) = reference(inputs).items()
    assert np.isfinite(want).all()
    with Daemon(path) as daemon:
        assert_close(daemon.infer("net", inputs)[name], want)
    assert "nn.attention" in run("tensorc", path, "--emit", "graph").stdout


def test_a_free_batch_is_specialised(test_data):
    path = test_data / "models" / "ad01_int8.tflite"
    inputs = {"input_1": np.random.default_rng(0).integers(-128, 128, (21, 640), np.int8)}
    with Daemon(path) as daemon:
        assert daemon.get("/v2/models/ad01_int8")["inputs"][0]["shape"] == [-1, 640]
        got = daemon.infer("ad01_int8", inputs)["Identity"]
    assert_close(got, Reference(path)(inputs)["Identity"])


def test_wake_word_streams_keep_their_own_state(test_data):
    path = test_data / "models" / "okay_nabu.tflite"
    references, random = [Reference(path), Reference(path)], np.random.default_rng(0)
    with Daemon(path) as daemon:
        for step in range(40):
            for number, reference in enumerate(references, 1):
                inputs = reference.random_inputs(random)
                got = daemon.infer("okay_nabu", inputs, sequence_id=number, sequence_start=not step)
                assert got.keys() == (want := reference(inputs)).keys()
                assert_close(*got.values(), *want.values())


def test_wake_word_layers_match_over_a_stream(test_data, tmp_path):
    """Noise leaves the output at 0, so this compares the last layer's input, 6 steps of state."""
    model = Model.load(test_data / "models" / "okay_nabu.tflite")
    model.graph.outputs = [model.graph.operators[-3].inputs[0]]
    reference = Reference(model.save(tmp_path / "net.tflite"))
    random, seen = np.random.default_rng(0), set()
    with Daemon(tmp_path / "net.tflite") as daemon:
        for step in range(60):
            inputs = reference.random_inputs(random)
            (got,) = daemon.infer("net", inputs, sequence_id=1, sequence_start=not step).values()
            assert_close(got, *reference(inputs).values())
            seen.add(got.tobytes())
    assert len(seen) > 50


def save_accumulator(path):
    """y = total + step, and then total = total + x. Nothing assigns the variable `step`."""
    model = Model()

    def handle(name):
        resource = model.tensor("resource")
        model.node("VAR_HANDLE", [], [resource], "VarHandle", sharedName=name)
        return resource

    model.node("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    x = model.input("float32", [2], name="x")
    total, step, after = (model.tensor("float32", [2]) for _ in range(3))
    y = model.tensor("float32", [2], name="y")
    model.node("READ_VARIABLE", [state := handle("total")], [total])
    model.node("READ_VARIABLE", [handle("step")], [step])
    model.node("ADD", [total, x], [after], "Add")
    model.node("ASSIGN_VARIABLE", [state, after], [])
    model.node("ADD", [total, step], [y], "Add")
    model.output(y)
    model.add_subgraph()
    model.node("ASSIGN_VARIABLE", [handle("total"), np.float32([10, 20])], [])
    model.node("ASSIGN_VARIABLE", [handle("step"), np.float32([0.5, 0.25])], [])
    return model.save(path)


def test_variables_start_from_their_initial_values(tmp_path):
    inputs = {"x": np.float32([1, 2])}
    with Daemon(save_accumulator(tmp_path / "net.tflite")) as daemon:
        answers = [
            daemon.infer("net", inputs, sequence_id=7, sequence_start=start)["y"].tolist()
            for start in (True, False, False, True)
        ]
    assert answers == [[10.5, 20.25], [11.5, 22.25], [12.5, 24.25], [10.5, 20.25]]


def test_weights_that_alone_are_quantised_are_used_as_reals(tmp_path):
    model, random = Model(), np.random.default_rng(0)
    weights, scales = random.integers(-127, 128, (5, 40), np.int8), random.uniform(0.01, 0.02, 5)
    x, y = model.input("float32", [3, 40], name="x"), model.tensor("float32", name="y")
    model.node("FULLY_CONNECTED", [x, model.constant(weights, scale=scales)], [y], "FullyConnected")
    model.output(y)
    values = random.standard_normal((3, 40), np.float32)
    with Daemon(model.save(tmp_path / "net.tflite")) as daemon:
        got = daemon.infer("net", {"x": values})["y"]
    assert_close(got, np.float32(values @ weights.T * scales))


def test_check_lists_every_problem_with_its_node(tmp_path):
    model = Model()
    x = model.input("float32", [1, 4, 4, 3])
    results = {name: model.tensor("float32", name=name) for name in "abcde"}
    model.node("SKIP_GRAM", [x], [results["a"]])
    model.node("FlexErf", [x], [results["b"]])
    model.node("RELU", [results["a"]], [results["c"]])
    model.node("GATHER", [model.input("string", [2], name="words"), [0]], [results["d"]])
    weights = np.zeros((2, 1, 1, 5), np.float32)
    model.node("CONV_2D", [x, weights], [results["e"]], "Conv2D", strideH=1, strideW=1)
    model.output(*results.values())
    checked = run("tensorc", "--check", model.save(tmp_path / "net.tflite"), check=False)
    assert checked.returncode == 1
    assert checked.stdout.splitlines() == [
        'node "a": the operator SKIP_GRAM is not supported',
        'node "b": the operator custom FlexErf is not supported',
        'node "d" (GATHER): the tensor "words" is of type string, which is not supported',
        'the tensor "words" is of type string, which is not supported',
        'node "e" (CONV_2D): nn.conv2d: weight expects 5 channels, input has 3',
    ]


def damage_buffer(model):
    model.file.buffers[1].data = model.file.buffers[1].data[:-1]


def damage_scales(model):
    model.graph.tensors[1].quantization.scale = [0.5, 0.5]


DAMAGE = {
    "needs 12 bytes, and it has 11": damage_buffer,
    "2 scales do not fit axis 0": damage_scales,
    "there is no tensor 9": lambda model: model.graph.operators[0].inputs.append(9),
    "there is no operator code 0": lambda model: model.file.operatorCodes.clear(),
    "at most 10 dimensions": lambda model: model.graph.tensors[0].shape.extend([1] * 9),
    'nothing before it defines "t0"': lambda model: model.graph.inputs.clear(),
    "input 1 is missing": lambda model: model.graph.operators[0].inputs.pop(),
    "schema version is 4": lambda model: setattr(model.file, "version", 4),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_model_is_refused_with_the_cause(tmp_path, cause):
    model = Model()
    x, weights = model.input("int8", [1, 4], 0.5), model.constant(np.ones((3, 4), np.int8), scale=1)
    model.node("FULLY_CONNECTED", [x, weights], [y := model.tensor("int8", [1, 3], 0.5)])
    model.output(y)
    DAMAGE[cause](model)
    refused = run("tensorc", model.save(tmp_path / "net.tflite"), check=False, cwd=tmp_path)
    assert refused.returncode == 1 and cause in refused.stderr


SPARSE_DAMAGE = {
    "an index of its sparse level 1 is out of range": ("arrayIndices", [0, 4, 1]),
    "the segments of its sparse level 1 are damaged": ("arraySegments", [0, 2, 1]),
    "fewer values than its sparse indices need": ("data", np.zeros(8, np.uint8)),
    "no ordering of its axes and blocks": ("traversalOrder", [1, 1]),
    "2 sparse levels do not fit its shape": ("blockMap", [0]),
    "sparse and packed constants expand to over": ("shape", [2, 1 << 28]),
}


@pytest.mark.parametrize("cause", SPARSE_DAMAGE)
def test_a_damaged_sparse_tensor_is_refused_with_the_cause(tmp_path, cause):
    model = Model()
    sparse = model.sparse(np.float32([[1, 0, 0, 2], [0, 3, 0, 0]]), [0, 1], {1})
    model.node("DENSIFY", [sparse], [y := model.tensor("float32")])
    model.output(y)
    (field, value), tensor = SPARSE_DAMAGE[cause], model.graph.tensors[0]
    for table in (tensor, tensor.sparsity, tensor.sparsity.dimMetadata[1], model.file.buffers[1]):
        if hasattr(table, field):
            setattr(table, field, schema.Int32VectorT(value) if "array" in field else value)
    refused = run("tensorc", "--check", model.save(tmp_path / "net.tflite"), check=False)
    assert refused.returncode == 1 and cause in refused.stderr


@pytest.mark.parametrize("part", [0.01, 0.5, 0.95])
def test_a_half_copied_file_is_called_cut_short(tmp_path, part):
    whole = save_accumulator(tmp_path / "net.tflite").read_bytes()
    (tmp_path / "net.tflite").write_bytes(whole[: int(len(whole) * part)])
    assert "cut short" in run("tensorc", "--check", tmp_path / "net.tflite", check=False).stderr

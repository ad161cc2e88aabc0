"""MXNet's files, sound and damaged, wherever a model can be named."""

import json

import numpy as np
import pytest

from tests.mxnet.files import array_bytes, chain, params_bytes, save
from tests.support import tvm
from tests.support.daemon import Daemon, refusal, run, write_atomically
from tests.support.pictures import BOX, predict, saved, scene

CONVOLUTION = ("Convolution", {"kernel": "(1, 1)", "num_filter": "3", "no_bias": "True"}, "w")
DENSE = ("FullyConnected", {"num_hidden": "3", "no_bias": "True"}, "w")
PIXEL = {"data": np.float32([1, 2, 3]).reshape(1, 3, 1, 1)}


def scaling(factor, shape=(3, 3, 1, 1), dtype=np.float32):
    return {"arg:w": (factor * np.eye(3)).reshape(shape).astype(dtype)}


def factor_of(daemon, name="net"):
    (output,) = daemon.infer(name, PIXEL).values()
    (factor,) = set((output.ravel() / PIXEL["data"].ravel()).tolist())
    return factor


def refusal_of(*args):
    result = run("tensorc", *args, "-o", "/dev/null", check=False)
    assert result.returncode == 1
    return result.stdout + result.stderr


def test_either_file_is_swapped_and_the_last_good_pair_outlasts_a_restart(tmp_path):
    path, params = save(tmp_path / "net", chain(CONVOLUTION)), tmp_path / "net-0000.params"
    config = {"models": {"net": {"path": path}}}
    with Daemon(config=config, cache=tmp_path / "cache") as daemon:
        assert f"its weights are not in {params}" in daemon.models["net"]["error"]
        write_atomically(params, params_bytes(scaling(2)))
        daemon.wait_for(lambda: not daemon.models["net"].get("error"))
        assert factor_of(daemon) == 2
        write_atomically(params, params_bytes(scaling(3)))
        daemon.wait_for(lambda: factor_of(daemon) == 3)
        write_atomically(path, json.dumps(chain(CONVOLUTION, ("negative", {}))))
        daemon.wait_for(lambda: factor_of(daemon) == -3)
        daemon.post("/v2/repository/models/net/rollback")
        assert factor_of(daemon) == 3
        write_atomically(params, params_bytes(scaling(4)))
        daemon.wait_for(lambda: factor_of(daemon) == -4)
    params.write_bytes(params_bytes(scaling(5))[:50])
    with Daemon(config=config, cache=tmp_path / "cache") as daemon:
        assert factor_of(daemon) == -4 and "truncated" in daemon.models["net"]["error"]


def test_a_config_gives_an_epoch_shapes_and_a_task(tmp_path):
    path = save(tmp_path / "net", chain(DENSE), scaling(2, (3, 3)))
    later = tmp_path / "net-0007.params"
    later.write_bytes(params_bytes(scaling(7, (3, 3))))
    means = ("Pooling", {"global_pool": "True", "pool_type": "avg"})
    colours = save(tmp_path / "colours", chain(CONVOLUTION, means, ("Flatten", {})), scaling(1))
    models = {
        "net": {"path": path, "params": later, "shapes": [{"data": [1, 3, 1, 1]}]},
        "colours": {"path": colours, "task": "classify", "image": {"size": 8, "scale": 255}},
    }
    with Daemon(path, config={"models": models}) as daemon:
        assert factor_of(daemon) == 7 and daemon.metric("tensord_compile_waits_total") == 0
        assert factor_of(daemon, "net-symbol") == 2
        with refusal(400, 'node "layer0"'):
            daemon.infer("net", {"data": np.ones((1, 4), np.float32)})
        picture = scene(8, 8)
        brightest = np.asarray(picture).mean((0, 1)).argmax()
        assert predict(daemon, "colours", saved(picture, "PNG"))[0]["label"] == str(brightest)


def labelled_boxes(daemon, name):
    predictions = predict(daemon, name, saved(scene(200, 100)))
    return [[p["label"], *(round(p[side]) for side in BOX)] for p in predictions]


def test_gluoncvs_three_outputs_are_detections(tmp_path):
    """Of three boxes in an input of 100 pixels, one is suppressed."""
    rows = np.float32([[[2, 0.8, 12, 20, 50, 60], [2, 0.9, 10, 20, 50, 60], [0, 0.5, 0, 0, 5, 5]]])
    symbol = chain(
        CONVOLUTION,
        ("sum", {}),
        ("_mul_scalar", {"scalar": "0"}),
        ("broadcast_add", {}, "rows"),
        ("_contrib_box_nms", {"id_index": "0"}),
    )
    nodes = symbol["nodes"]
    found, symbol["heads"] = symbol["heads"], [[len(nodes) + i, 0, 0] for i in range(3)]
    for begin, end in ["01", "12", "26"]:
        attrs = {"axis": "2", "begin": begin, "end": end}
        nodes.append({"op": "slice_axis", "name": "part", "attrs": attrs, "inputs": found})
    path = save(tmp_path / "net", symbol, scaling(1) | {"arg:rows": rows})
    model = {"path": path, "task": {"detect": "ssd"}, "image": {"size": 100}}
    with Daemon(config={"models": {"net": model}}) as daemon:
        assert labelled_boxes(daemon, "net") == [["2", 20, 20, 100, 60], ["0", 0, 0, 10, 5]]


def test_multibox_rows_are_detections_and_not_a_yolos(tmp_path):
    """Of two anchors that nearly coincide, the less likely is suppressed."""
    symbol = chain(
        CONVOLUTION,
        ("sum", {}),
        ("_mul_scalar", {"scalar": "0"}),
        ("broadcast_add", {}, "scores"),
        ("_contrib_MultiBoxDetection", {}, "changes", "anchors"),
    )
    symbol["nodes"][-1]["name"] = "detection"
    arrays = {
        "scores": np.float32([[[0.2, 0.1, 0.5], [0, 0, 0.5], [0.8, 0.9, 0]]]),
        "changes": np.zeros((1, 12), np.float32),
        "anchors": np.float32([[[0.12, 0.2, 0.5, 0.6], [0.1, 0.2, 0.5, 0.6], [0, 0, 0.05, 0.05]]]),
    }
    path = save(tmp_path / "net", symbol, scaling(1) | arrays)
    models = {
        task: {"path": path, "task": {"detect": task}, "image": {"size": 100}}
        for task in ["ssd", "yolov10"]
    }
    with Daemon(config={"models": models}) as daemon:
        assert "use ssd" in daemon.models["yolov10"]["error"]
        assert labelled_boxes(daemon, "ssd") == [["1", 20, 20, 100, 60], ["0", 0, 0, 10, 5]]


def test_it_becomes_a_bundle_to_push_and_graph_json(tmp_path):
    path = save(tmp_path / "net", chain(CONVOLUTION), scaling(2))
    # Weights under the stem, which is where graph JSON has them, come first.
    converted, bundle = tmp_path / "other-symbol.json", tmp_path / "net.bundle"
    run("tensorc", path, "--shape", "data=1x3x1x1", "--emit", "graph-json", "-o", converted)
    save(tmp_path / "net", chain(CONVOLUTION), scaling(3))
    run("tensorc", path, "-o", bundle)
    config = {"listen": {"allow_push": True}, "models": {"net": {"path": converted}}}
    with Daemon(config=config) as daemon:
        assert factor_of(daemon) == 2
        run("tensorctl", "--socket", daemon.socket, "push", "net", bundle)
        assert factor_of(daemon) == 3


def test_a_rank_that_nothing_decides_must_be_given(tmp_path):
    path = save(tmp_path / "net", chain(DENSE), scaling(2, (3, 3)))
    assert "--shape" in refusal_of(path)
    run("tensorc", path, "--shape", "data=1x3", "-o", tmp_path / "net.bundle")


def described(path):
    return run("tensorc", path, "--describe").stdout.splitlines()[1:]


def test_the_operators_decide_the_rank_and_the_channels(tmp_path):
    """As GluonCV exports a model that normalises its own pictures."""
    symbol = chain(("broadcast_sub", {}, "mean"), ("transpose", {"axes": "(0,3,1,2)"}), CONVOLUTION)
    weights = scaling(1) | {"arg:mean": np.ones((1, 1, 1, 3), np.float32)}
    assert described(save(tmp_path / "net", symbol, weights)) == [
        "input  data: float32[-1, -1, -1, 3]",
        "output layer2_output: float32[-1, 3, -1, -1]",
    ]


@pytest.mark.parametrize(
    "layer", [("Pooling", {"global_pool": "1"}), ("expand_dims", {"axis": "0"})]
)
def test_a_rank_is_not_guessed_among_several(tmp_path, layer):
    assert described(save(tmp_path / "net", chain(layer)))[0] == "input  data: float32[...]"


def test_a_variable_may_state_its_type_and_shape(tmp_path):
    symbol = chain(("Cast", {"dtype": "float32"}), DENSE)
    symbol["nodes"][0]["attrs"] = {"__dtype__": "3", "__shape__": "(0, 3)"}
    assert described(save(tmp_path / "net", symbol, scaling(1, (3, 3)))) == [
        "input  data: uint8[-1, 3]",
        "output layer1_output: float32[-1, 3]",
    ]


def test_weights_are_not_rounded_to_an_input_of_integers(tmp_path):
    symbol = chain(CONVOLUTION)
    symbol["nodes"][0]["attrs"] = {"__dtype__": "3"}
    path = save(tmp_path / "net", symbol, scaling(0.5))
    assert "its input is uint8, but its weight is float32" in refusal_of(
        path, "--shape", "data=1x3x1x1"
    )


def test_each_version_of_an_array_is_read(tmp_path):
    models = {}
    for version, dtype in enumerate([np.float32, np.float64, np.float16, np.int8]):
        arrays = {"absent": None, "spare": np.zeros(5, np.uint8)} | scaling(
            version + 1, dtype=dtype
        )
        path = save(tmp_path / str(version), chain(CONVOLUTION), arrays, version=version)
        models[f"v{version}"] = {"path": path}
    with Daemon(config={"models": models}) as daemon:
        assert [factor_of(daemon, name) for name in models] == [1, 2, 3, 4]


def with_attrs(**attrs):
    return (CONVOLUTION[0], CONVOLUTION[1] | attrs, "w")


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        (("Correlation", {}), "the operator Correlation is not supported"),
        (with_attrs(colour="red"), 'node "layer0": Convolution: the attribute colour is not'),
        (with_attrs(layout="NHWC"), "the attribute layout=NHWC is not supported"),
        (("Dropout", {"mode": "always"}), "the attribute mode=always is not supported"),
        (("topk", {"axis": "None"}), "the attribute axis=None is not supported"),
        (with_attrs(stride="(1, x)"), "stride must be integers"),
        (with_attrs(pad="(1,)"), "pad must have 2 items"),
        (with_attrs(kernel="(3, 3)"), "the weight is [3, 3, 1, 1], but kernel and num_filter"),
        (with_attrs(no_bias="False"), "it takes 3 inputs, not 2"),
        (with_attrs(num_filter=3), "the attribute num_filter must be a string"),
        ((*CONVOLUTION, "bias"), 'net-0000.params: it lacks "bias"'),
        (("Crop", {"h_w": "(5, 5)"}), "has no positions from 0 to 5"),
        (("_contrib_MultiBoxPrior", {"steps": "(0.1,)"}), "steps must have 2 items"),
        (("_split_v2", {"indices": "(0, 2, 1)"}), "has no positions from 2 to 1"),
    ],
)
def test_what_is_wrong_in_a_symbol_is_named(tmp_path, layer, cause):
    path = save(tmp_path / "net", chain(layer), scaling(1))
    assert cause in refusal_of(path, "--shape", "data=1x3x4x4")


def test_a_check_lists_all_that_is_unsupported_without_a_shape(tmp_path):
    path = save(tmp_path / "net", chain(("RNN", {}), ("Custom", {}), ("relu", {"leak": "1"})))
    listing = refusal_of(path, "--check")
    assert all(cause in listing for cause in ["operator RNN", "operator Custom", "attribute leak"])


WHOLE = params_bytes(scaling(1))
UNNAMED = WHOLE[:24] + array_bytes(scaling(1)["arg:w"]) + bytes(8)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        *((WHOLE[:size], "truncated") for size in [4, 20, 30, 50, 70, len(WHOLE) - 1]),
        (WHOLE[:90], "array 1 of 1: truncated: 36 bytes are needed, but 10 are left"),
        (WHOLE[:16] + b"\xff" * 8, "truncated"),
        (b"", "the file is empty"),
        (UNNAMED, "it has 1 arrays, but 0 names"),
        (params_bytes(scaling(1), storage=1), "it is sparse"),
        (params_bytes({"features.0.weight": np.ones(3)}), "save_parameters in place of export"),
        (params_bytes(scaling(1) | {"aux:w": np.ones(3)}), 'two arrays are called "w"'),
        (tvm.params_bytes({"w": np.ones(3)}), "it is TVM's params file"),
        (b"PK\3\4" + bytes(30), "as MXNet 2 writes"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_what_is_wrong_in_a_params_file_is_named(tmp_path, contents, cause):
    path = save(tmp_path / "net", chain(CONVOLUTION))
    (tmp_path / "net-0000.params").write_bytes(contents)
    message = refusal_of(path)
    assert cause in message and "net-0000.params" in message


def test_a_cut_symbol_and_a_params_file_in_its_place_are_named(tmp_path):
    path = save(tmp_path / "net", chain(CONVOLUTION), scaling(1))
    assert "name the NAME-symbol.json" in refusal_of(tmp_path / "net-0000.params")
    path.write_text(path.read_text()[:100])
    assert "truncated" in refusal_of(path)

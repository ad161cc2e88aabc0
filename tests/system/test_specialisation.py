"""A model that has no general program is compiled for each set of shapes, on first use."""

import numpy as np
import pytest

from tests.support.daemon import Daemon, refusal, write_atomically
from tests.support.models import save_model
from tests.support.service import (
    ANY_RANK,
    MeddledCompiler,
    mark_of,
    raw_inference,
    receive,
    save_marked,
    send,
)


def ones(length):
    return {"x": np.ones(length, np.float32)}


@pytest.fixture(scope="module")
def compiler(tmp_path_factory):
    return MeddledCompiler(tmp_path_factory.mktemp("programs") / "bin")


@pytest.fixture
def model(tmp_path):
    return save_marked(tmp_path / "m.onnx", 2, length=ANY_RANK)


@pytest.fixture
def daemon(model, compiler):
    config = {
        "limits": {"max_specialisations": 2},
        "models": {"m": {"path": model, "shapes": [{"x": [4]}]}},
    }
    with Daemon(config=config, programs=compiler.folder, cache=compiler.folder / "cache") as daemon:
        yield daemon


def test_one_compile_serves_all_who_wait_while_other_shapes_go_on(daemon, compiler):
    with compiler.misbehaving("hang", "x=77 "):
        waiting = [send(daemon, raw_inference("m", ones(77))) for _ in range(6)]
        daemon.wait_for(lambda: daemon.models["m"]["in_progress"] == 6)
        assert mark_of(daemon, length=4) == mark_of(daemon, length=5) == 2
    assert [receive(connection) for connection in waiting] == [(200, None)] * 6
    assert compiler.calls("x=77 ") == 1


def test_the_least_recently_used_goes_with_a_warning(daemon, compiler):
    for length in [11, 12, 11]:
        mark_of(daemon, length=length)
    assert "keeps meeting" not in daemon.log
    mark_of(daemon, length=13)
    assert daemon.models["m"]["specialisations"] == 3
    assert "keeps meeting new input shapes" in daemon.log and "under shapes" in daemon.log

    # With no cache and no compiler, only what is still in memory can answer.
    for entry in (compiler.folder / "cache").glob("bundles/*"):
        entry.unlink()
    with compiler.misbehaving("crash", "x="):
        assert {mark_of(daemon, length=length) for length in [4, 11, 13]} == {2}
        with refusal(500, "the compiler crashed"):
            mark_of(daemon, length=12)
    assert mark_of(daemon, length=12) == 2


def test_a_new_version_is_compiled_for_the_shapes_in_use(daemon, model, compiler):
    mark_of(daemon, length=9)
    save_marked(model, 3, length=ANY_RANK)
    daemon.reload()
    with compiler.misbehaving("crash", "x="):
        assert mark_of(daemon, length=9) == 3


def test_a_new_shape_is_compiled_from_the_copy_of_a_file_that_is_broken(daemon, model):
    model.write_bytes(model.read_bytes()[:40])
    assert mark_of(daemon, length=22) == 2


def test_with_no_copies_a_new_shape_in_a_swap_moves_to_the_new_version(model, tmp_path):
    with Daemon(model, "--state-dir", "off") as daemon:
        write_atomically(model, save_marked(tmp_path / "fresh", 3, length=ANY_RANK).read_bytes())
        assert mark_of(daemon, length=21) == 3
        model.write_bytes(model.read_bytes()[:40])
        with refusal(503, "cannot take a new shape for now"):
            mark_of(daemon, length=22)
        assert mark_of(daemon, length=21) == 3


def test_values_that_decide_the_structure_choose_the_program(tmp_path):
    text = "g (float[6] x, int64[1] axes) => (float[A, B] y) { y = Unsqueeze(x, axes) }"
    x = np.arange(6, dtype=np.float32)
    with Daemon(save_model(tmp_path / "m.onnx", text)) as daemon:
        for axis in [0, 1, 0]:
            y = daemon.infer("m", {"x": x, "axes": np.array([axis])})["y"]
            np.testing.assert_array_equal(y, np.expand_dims(x, axis), strict=True)
        with refusal(400, "4"):
            daemon.infer("m", {"x": x, "axes": np.array([4])})
        status = daemon.models["m"]
        assert status["specialisations"] == 2 and "Unsqueeze" in status["shapes"]["reason"]


def test_values_that_only_give_sizes_need_no_program_of_their_own(tmp_path):
    text = "g (float[6] x, int64[2] shape) => (float[A, B] y) { y = Reshape(x, shape) }"
    x = np.arange(6, dtype=np.float32)
    with Daemon(save_model(tmp_path / "m.onnx", text)) as daemon:
        for shape in [[2, 3], [3, 2], [-1, 1]]:
            y = daemon.infer("m", {"x": x, "shape": np.array(shape)})["y"]
            np.testing.assert_array_equal(y, x.reshape(shape), strict=True)
        with refusal(400, "6"):
            daemon.infer("m", {"x": x, "shape": np.array([4, 4])})
        assert daemon.metric("tensord_compile_waits_total") == 0


def test_the_check_supplies_deciding_values_for_listed_shapes(tmp_path):
    text = "g (float[N] x, int64[1] axes) => (float[A, B] y) { y = Unsqueeze(x, axes) }"
    arrays = {"x": np.ones(2, "f"), "axes": np.array([1]), "y": np.ones((2, 1))}
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    x, axes, y = (tmp_path / f"{name}.npy" for name in arrays)
    model = {"path": save_model(tmp_path / "m.onnx", text), "shapes": [{"x": [8]}]}
    with Daemon(config={"models": {"m": model}}) as daemon:
        assert daemon.models["m"]["specialisations"] == 0 and "a check would supply" in daemon.log
        model["check"] = {"inputs": {"x": x, "axes": axes}, "outputs": {"y": y}}
        assert daemon.reload({"models": {"m": model}})["models"]["m"]["specialisations"] == 2
        assert daemon.infer("m", ones(8) | {"axes": arrays["axes"]})["y"].shape == (8, 1)
        assert daemon.models["m"]["specialisations"] == 2


def test_an_output_has_the_length_that_its_data_gives(tmp_path):
    text = "g (float[5] x) => (int64[1, K] y) { y = NonZero(x) }"
    with Daemon(save_model(tmp_path / "m.onnx", text)) as daemon:
        assert daemon.get("/v2/models/m")["outputs"][0]["shape"] == [1, -1]
        for x in np.float32([[0, 1, 0, 2, 0], [0] * 5, [1] * 5]):
            got = daemon.infer("m", {"x": x})["y"]
            np.testing.assert_array_equal(got, np.array(np.nonzero(x)), strict=True)

"""A detector as its users meet it: the routes, the clients, and its life in bundles and swaps."""

import json
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import requests
from deepstack.core import DeepstackException, DeepstackObject
from PIL import Image

from clients.python import tensord
from tests.support.clients import compile_c_client
from tests.support.daemon import Daemon, RequestError, refusal, run, write_atomically
from tests.support.emulation import emulate
from tests.support.models import onnxruntime_outputs, random_tensor, save_model
from tests.support.pictures import box_of, form, post_form, predict, saved, scene

TOKEN, BUFFERED_MIB = "open-sesame", 20
PHOTO = saved(scene(640, 320))
# Thirty boxes in a row, each a little less sure than the last, of the classes 0 and 2 in turn.
ROWS = np.float32([[i, 8, i + 2, 24, 0.99 - i / 60, i % 2 * 2] for i in range(30)])
FIRST = {"label": "person", "x_min": 0, "y_min": 0, "x_max": 40, "y_max": 320}
WEIGHT_BYTES = 128 * 3072 * 4


def save_detector(path, rows=ROWS):
    text = """net (float[1, 3, 32, 32] x) => (float[1, 30, 6] y, float[1, 128] features) {
        first = Conv(x, mix)
        kept = Relu(first)
        flat = Flatten(kept)
        features = Gemm<transB = 1>(flat, w)
        least = ReduceMin<keepdims = 0>(features)
        zero = Sub(least, least)
        y = Add(rows, zero)
    }"""
    weights = {"mix": random_tensor(3, 3, 1, 1), "w": random_tensor(128, 3072)}
    return save_model(path, text, rows=rows[None], **weights)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cameras")
    save_detector(folder / "net.onnx")
    (folder / "labels.txt").write_text("0  person\n2  car\n")
    (folder / "token").write_text(TOKEN)
    return folder


def camera(folder, **changes):
    entry = {"path": folder / "net.onnx", "labels": folder / "labels.txt"}
    return {**entry, "task": {"detect": "yolov10"}, **changes}


@pytest.fixture(scope="module")
def daemon(folder):
    models = {"tensors": {"path": folder / "net.onnx"}, "camera": camera(folder)}
    limits = {"max_request": "20MiB", "max_buffered": f"{BUFFERED_MIB}MiB"}
    config = {"listen": {"token_file": folder / "token"}, "limits": limits, "models": models}
    with Daemon(config=config, cache=folder / "cache") as daemon:
        yield daemon


def assert_first(predictions):
    assert predictions[0] == {**FIRST, "confidence": 0.99}


def test_a_picture_is_the_body_or_a_field(daemon):
    found = predict(daemon, "camera", PHOTO)
    assert_first(found)
    assert [each["label"] for each in found] == ["person", "car"] * 15
    assert post_form(daemon, "/v2/models/camera/predict", image=PHOTO)["predictions"] == found
    large = PHOTO + bytes(2 << 20)  # which is parsed off the event loop
    assert post_form(daemon, "/v2/models/camera/predict", image=large)["predictions"] == found
    assert predict(daemon, "camera", PHOTO, "?a=b&min_confidence=0%2E95") == found[:3]
    assert daemon.post("/v2/models/camera/predict/profile", PHOTO)["kernels"]


@pytest.mark.parametrize(
    ("body", "boundary", "cause"),
    [
        (form(photo=PHOTO)[0], "b0", 'no field "image"'),
        (form(image=PHOTO)[0][:-20], "b0", "truncated"),
        (form(image=PHOTO)[0], "other", "lacks the boundary"),
        (form(image=PHOTO)[0], "", "needs a boundary"),
        (b"--b0\r\n\r\ndata\r\n--b0--", "b0", "no Content-Disposition"),
        (form(**{f"f{i}": i for i in range(65)})[0], "b0", "over 64 fields"),
        (form(image=PHOTO, min_confidence=40)[0], "b0", "from 0 to 1"),
    ],
    ids=range(7),
)
def test_a_bad_form_is_refused(daemon, body, boundary, cause):
    headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    with refusal(400, cause):
        daemon.request("POST", "/v2/models/camera/predict", body, headers)


def test_a_form_may_be_written_in_any_way_that_the_standard_allows(daemon):
    body = b'preamble\r\n--a;b \r\ncontent-type: x\r\ncontent-disposition:form-data;filename="\\";'
    body += b' name=x";NAME=image\r\n\r\n' + PHOTO + b"\r\n--a;b--\r\nepilogue"
    headers = {"Content-Type": 'Multipart/Form-Data; charset=utf-8; Boundary="a;b"'}
    reply = daemon.request("POST", "/v2/models/camera/predict", body, headers)[1]
    assert_first(json.loads(reply)["predictions"])


def test_the_tensor_route_works_as_before_and_shares_its_weights(daemon, folder):
    inputs = {"x": random_tensor(1, 3, 32, 32)}
    got, want = daemon.infer("camera", inputs), onnxruntime_outputs(folder / "net.onnx", inputs)
    np.testing.assert_allclose(got["features"], want["features"], atol=1e-3)
    assert WEIGHT_BYTES < daemon.models["camera"]["memory_bytes"] < 1.5 * WEIGHT_BYTES
    assert daemon.models["tensors"]["pictures"] is None
    with refusal(400, "it has no task"):
        predict(daemon, "tensors", PHOTO)


def test_deepstacks_own_client_works(daemon):
    host, port = daemon.address.split(":")
    found = DeepstackObject(host, port, TOKEN).detect(PHOTO)
    assert_first(found)
    assert len(found) == 30 and all(isinstance(each["x_max"], int) for each in found)
    custom = DeepstackObject(host, port, TOKEN, min_confidence=0.95, custom_model="camera")
    assert custom.detect(PHOTO) == found[:3]
    for key, model, status in [("wrong", "camera", 401), ("", "none", 401), (TOKEN, "none", 404)]:
        with pytest.raises(DeepstackException, match=str(status)):
            DeepstackObject(host, port, key, custom_model=model).detect(PHOTO)


def test_frigates_request_gets_at_most_twenty_and_errors_as_json(daemon):
    with requests.Session() as session:

        def post(picture, key=TOKEN):
            url = f"http://{daemon.address}/v1/vision/detection"
            return session.post(url, data={"api_key": key}, files={"image": picture}, timeout=60)

        reply = post(PHOTO).json()
        assert reply["success"] and len(reply["predictions"]) == 20
        assert_first(reply["predictions"])
        assert post(PHOTO[:900]).json() == {"success": False, "error": "the JPEG is truncated"}
        assert "api_key is missing" in post(PHOTO, "").json()["error"]
        wrong = post(PHOTO, TOKEN + "\0more")
        assert (wrong.status_code, wrong.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_only_deepstacks_routes_take_the_token_in_a_modest_form(daemon):
    with daemon.tcp_client() as client, refusal(401, "Bearer"):
        post_form(client, "/v2/models/camera/predict", image=PHOTO, api_key=TOKEN)
    with daemon.tcp_client() as client, refusal(401, "over 16777216 bytes"):
        client.request("POST", "/v1/vision/detection", headers={"Content-Length": 17 << 20})
    with daemon.tcp_client() as client:
        reply = client.request(
            "POST", "/v1/vision/detection", PHOTO, {"Authorization": f"Bearer {TOKEN}"}
        )
        assert_first(json.loads(reply[1])["predictions"])


def test_forms_without_a_token_leave_room_for_other_requests(daemon):
    head = f"POST /v1/vision/detection HTTP/1.1\r\nContent-Length: {1 << 20}\r\n\r\n".encode()
    host, port = daemon.address.split(":")
    large = PHOTO + bytes(6 << 20)

    def is_crowded_out():
        try:
            with daemon.tcp_client() as client:
                post_form(client, "/v1/vision/detection", image=large, api_key=TOKEN)
        except RequestError as error:
            return error.status == 503 and "half of limits.max_buffered" in error.message

    with ExitStack() as stack:
        for _ in range(BUFFERED_MIB // 2):
            stalled = stack.enter_context(socket.create_connection((host, port)))
            stalled.sendall(head + bytes((1 << 20) - 1))
        daemon.wait_for(is_crowded_out, seconds=20)
        assert_first(predict(daemon, "camera", large))


def test_tensorctl_prints_and_draws(daemon, tmp_path):
    photo, marked = tmp_path / "photo.jpg", tmp_path / "marked.png"
    photo.write_bytes(PHOTO)
    command = ["tensorctl", "--socket", daemon.socket, "infer", "camera", photo, "--top", 1]
    assert run(*command, "-o", marked).stdout == "0.990  person  (0, 0) to (40, 320)\n"
    assert_first(json.loads(run(*command, "--json").stdout)["predictions"])
    is_changed = (np.asarray(Image.open(marked)) != np.asarray(Image.open(photo))).any(2)
    assert is_changed[20:, [0, 39]].all() and is_changed[319, :40].all()
    assert not is_changed[20:318, 2:38].any() and not is_changed[20:, 40:].any()
    assert ".png" in run(*command, "-o", tmp_path / "marked.jpg", check=False).stderr


def test_the_libraries_predict(daemon, tmp_path):
    with tensord.Client(socket=daemon.socket) as client:
        assert client.predict("camera", PHOTO)[0] == ("person", 0.99, (0, 0, 40, 320))
        assert len(client.predict("camera", PHOTO, min_confidence=0.95)) == 3
    program = compile_c_client(Path(__file__).with_name("c_predict.c"), tmp_path)
    for picture, start in [
        (PHOTO, b"0 640x320\nperson 0.99 0 0 40 320\ncar "),
        (b"GIF89a", b"1 the picture is GIF"),
    ]:
        command = [program, daemon.socket, "camera"]
        assert subprocess.check_output(command, input=picture).startswith(start)


def compile_entry(folder, bundle, entry, check=True):
    config = bundle.with_suffix(".yaml")
    config.write_text(json.dumps({"models": {"camera": entry}}, default=str))
    options = ["--model", "camera", "--cache-dir", folder / "cache", "-o", bundle]
    return run("tensorc", "--config", config, *options, check=check)


def test_a_bundle_carries_the_task_and_the_labels(folder, tmp_path):
    bundle, plain = tmp_path / "camera.bundle", tmp_path / "plain.bundle"
    compile_entry(folder, bundle, camera(folder, task={"detect": "yolov10", "score": 0.9}))
    compile_entry(folder, plain, {"path": folder / "net.onnx"})
    assert bundle.stat().st_size < 1.5 * WEIGHT_BYTES
    assert '"detect":"yolov10"' in run("tensorc", bundle, "--describe").stdout
    misfit = compile_entry(folder, tmp_path / "none", camera(folder, task={"detect": "ssd"}), False)
    assert "use yolov5 or yolov10" in misfit.stderr

    models = {
        "alone": {"path": bundle},
        "stricter": {"path": bundle, "task": {"detect": "yolov10", "score": 0.95}},
        "stretched": camera(folder, path=bundle, image={"fit": "stretch"}),
        "lacking": camera(folder, path=plain),
    }
    with Daemon(config={"listen": {"allow_push": True}, "models": models}) as daemon:
        daemon.post("/v2/repository/models/pushed/push", bundle.read_bytes())
        for name, count in [("alone", 6), ("stricter", 3), ("pushed", 6)]:
            assert_first(found := predict(daemon, name, PHOTO))
            assert len(found) == count
        assert daemon.infer("pushed", {"x": random_tensor(1, 3, 32, 32)})["y"].shape == (1, 30, 6)
        assert "the config's fit is not the bundle's" in daemon.models["stretched"]["error"]
        assert "tensorc --config" in daemon.models["lacking"]["error"]
        assert len(post_form(daemon, "/v1/vision/detection", image=PHOTO)["predictions"]) == 6


def test_a_board_with_no_compiler_serves_pictures(folder, tmp_path):
    compile_entry(folder, bundle := tmp_path / "camera.bundle", camera(folder, target="rasp3b"))
    with emulate("armhf", "cortex-a7", tmp_path / "bin").daemon(bundle) as daemon:
        for picture in [PHOTO, saved(scene(640, 320), "PNG")]:
            assert_first(predict(daemon, "camera", picture))


def test_the_program_for_pictures_is_swapped_and_unloaded_with_its_model(folder, tmp_path):
    entry = camera(folder, path=save_detector(tmp_path / "net.onnx"), idle_unload="50ms")
    with Daemon(config={"models": {"camera": entry}}, cache=folder / "cache") as daemon:
        for _ in range(2):
            assert_first(predict(daemon, "camera", PHOTO))
            daemon.wait_for(lambda: daemon.models["camera"]["memory_bytes"] == 0)
        entry["image"] = {"fit": "stretch"}
        daemon.reload({"models": {"camera": entry}})
        assert list(box_of(predict(daemon, "camera", PHOTO)[0])) == [0, 80, 40, 240]
        moved = save_detector(tmp_path / "next.onnx", ROWS + np.float32([1, 0, 1, 0, 0, 0]))
        write_atomically(entry["path"], moved.read_bytes())
        daemon.reload()
        assert list(box_of(predict(daemon, "camera", PHOTO)[0])) == [20, 80, 60, 240]
        daemon.post("/v2/repository/models/camera/rollback")
        assert (
            predict(daemon, "camera", PHOTO)[0].items() >= {"label": "person", "x_min": 0}.items()
        )
        assert daemon.metric("tensord_compile_waits_total") == 0


def test_a_swap_warms_up_the_program_for_pictures(folder, tmp_path):
    entry = camera(folder, path=save_detector(tmp_path / "net.onnx"))
    with Daemon(config={"models": {"camera": entry}}, cache=folder / "cache") as daemon:
        cold = daemon.metric("tensord_memory_bytes")
        halved = save_detector(tmp_path / "next.onnx", ROWS / 2)
        write_atomically(entry["path"], halved.read_bytes())
        daemon.reload()
        prepared = daemon.metric("tensord_memory_bytes") - cold
        assert prepared >= 24 * 640 * 3 * 4  # a picture of 640 by 480 with its rows resized


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"task": "detect"}, "{detect: yolov8}"),
        ({"task": {"detect": "yolo"}}, "is not ssd, yolov5"),
        ({"task": {"detect": "ssd", "classify": True}}, "either classify"),
        ({"task": {"detect": "ssd", "score": 40}}, "between 0 and 1"),
        ({"image": {"fit": "crop"}}, "needs a task"),
        ({"task": "classify", "image": {"std": [1, 0, 1]}}, "above 0"),
        ({"task": "classify", "image": {"mean": [1, 2]}}, "a list of 3"),
        ({"task": {"detect": "yolov10"}, "image": {"size": 64}}, "size is 64 by 64, but input"),
        ({"task": {"detect": "yolov10"}, "image": {"fit": "scale"}}, "height and width are free"),
        ({"task": {"detect": "yolov10"}, "image": {"scale": 0.00392}}, "it must be 255"),
        ({"task": {"detect": "yolov10"}, "image": {"mean": [104, 117, 123]}}, 'set "scale: 1"'),
    ],
)
def test_a_wrong_image_or_task_is_explained(folder, tmp_path, keys, cause):
    entry = {"path": folder / "net.onnx", **keys}
    assert cause in compile_entry(folder, tmp_path / "none", entry, check=False).stderr

"""From a file to a model's input, with Pillow as the truth."""

import io
import zipfile

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from tests.support import tflite
from tests.support.daemon import Daemon, refusal
from tests.support.pictures import (
    KINDS,
    MIRROR_TASK,
    mirrored_input,
    png_of,
    predict,
    save_mirror,
    saved,
    scene,
)

WIDTH, HEIGHT = 20, 16
PLANES, PIXELS, GREY = (1, 3, HEIGHT, WIDTH), (1, HEIGHT, WIDTH, 3), (1, 1, HEIGHT, WIDTH)
AS_THEY_ARE = {"fit": "stretch", "filter": "linear", "scale": 1}
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def save_quantised_mirror(path):
    """Its range is that of ImageNet's normalisation."""
    model = tflite.Model()
    x = model.input(np.dtype("int8"), PIXELS, scale=0.01866, zero_point=-14)
    real, flat, share, y = (model.tensor(np.dtype("float32")) for _ in range(4))
    model.node("DEQUANTIZE", [x], [real])
    model.node("RESHAPE", [real, [1, -1]], [flat])
    model.node("DIV", [flat, model.constant(np.float32([256]))], [share], "Div")
    model.node("LOGISTIC", [share], [y])
    model.output(y)
    with zipfile.ZipFile(model.save(path), "a") as attached:  # as TensorFlow's tools label a model
        attached.writestr("labels.txt", "".join(f"{i:04}\n" for i in range(np.prod(PIXELS))))
    return path


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    models = {
        "plain": {"path": save_mirror(folder / "plain", PLANES), "image": AS_THEY_ARE},
        "letterbox": {
            "path": save_mirror(folder / "bytes", PIXELS, "uint8"),
            "image": {"fit": "letterbox", "channels": "bgr", "filter": "linear"},
        },
        "grey": {"path": save_mirror(folder / "grey", GREY), "image": {"mean": 0.5, "std": 0.01}},
        "quantised": {"path": save_quantised_mirror(folder / "int8"), "image": {"fit": "crop"}},
    }
    models["integers"] = {**models["quantised"], "image": {**AS_THEY_ARE, "mean": 128, "std": 1}}
    models["flattened"] = {**models["letterbox"], "image": {"scale": 255}}
    config = {name: {**entry, "task": MIRROR_TASK} for name, entry in models.items()}
    with Daemon(config={"models": config, "limits": {"max_memory": "48MiB"}}) as daemon:
        yield daemon
        assert daemon.metric("tensord_compile_waits_total") == 0


def seen_by_plain(daemon, file):
    return mirrored_input(daemon, "plain", file, PLANES)[0].transpose(1, 2, 0)


def stretched(picture):
    return np.asarray(picture.convert("RGB").resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR))


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_file_is_read_whole_and_reduced(daemon, kind):
    for size, mean_error in [((37, 29), 0.5), ((645, 483), 2.5)]:
        file = KINDS[kind](scene(*size))
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
        assert np.abs(seen_by_plain(daemon, file) - stretched(upright)).mean() < mean_error
        reply = daemon.post("/v2/models/plain/predict", file)
        assert (reply["width"], reply["height"]) == size


@pytest.mark.parametrize(
    "size", [(1, 1), (1, 300), (300, 1), (2, 3), (20, 16), (23, 47), (3000, 9)]
)
def test_any_size_is_resized_as_pillow_does(daemon, size):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8))
    file = saved(picture, "PNG")
    np.testing.assert_allclose(seen_by_plain(daemon, file), stretched(picture), atol=1.1)
    for model in ["letterbox", "grey", "quantised"]:
        assert predict(daemon, model, file)


@pytest.mark.parametrize(("size", "inner"), [((28, 14), (20, 10)), ((11, 23), (8, 16))])
def test_a_letterbox_is_centred_and_grey_also_in_bytes(daemon, size, inner):
    want = Image.new("RGB", (WIDTH, HEIGHT), (114, 114, 114))
    corner = ((WIDTH - inner[0]) // 2, (HEIGHT - inner[1]) // 2)
    want.paste(scene(*size).resize(inner, Image.Resampling.BILINEAR), corner)
    got = mirrored_input(daemon, "letterbox", saved(scene(*size), "PNG"), PIXELS)
    np.testing.assert_allclose(got[0], np.asarray(want)[..., ::-1], atol=1.1)


def test_a_classifier_gets_a_little_less_than_the_centre(daemon):
    picture = scene(42, 56)  # 20 columns are 95% of 21
    want = picture.resize((21, 28), Image.Resampling.BICUBIC).crop((0, 6, WIDTH, 6 + HEIGHT))
    got = mirrored_input(daemon, "grey", saved(picture, "PNG"), GREY)[0, 0]
    np.testing.assert_allclose((got * 0.01 + 0.5) * 255, want.convert("L"), atol=1.6)


def test_a_quantised_input_is_normalised_as_its_range_shows(daemon):
    picture = scene(46, 24)
    want = picture.resize((30, HEIGHT), Image.Resampling.BICUBIC).crop((5, 0, 5 + WIDTH, HEIGHT))
    got = mirrored_input(daemon, "quantised", saved(picture, "PNG"), PIXELS)[0]
    np.testing.assert_allclose(got, (np.asarray(want) / 255 - MEAN) / STD, atol=0.035)
    assert {len(each["label"]) for each in predict(daemon, "quantised", saved(picture))} == {4}


def test_a_normalisation_must_suit_the_input_or_its_integers(daemon):
    picture = scene(WIDTH, HEIGHT)
    got = mirrored_input(daemon, "integers", saved(picture, "PNG"), PIXELS)[0]
    np.testing.assert_allclose(got / 0.01866 - 14 + 128, picture, atol=0.1)
    assert 'uint8 input "x" cannot tell apart' in daemon.models["flattened"]["error"]


@pytest.mark.parametrize("kind", ["baseline", "progressive", "restarts", "png", "png-interlaced"])
def test_a_file_that_is_cut_anywhere_is_refused(daemon, kind):
    file = KINDS[kind](scene(64, 48))
    for size in [*range(4, len(file), 37), len(file) - 2, len(file) - 1]:
        with refusal(400, "truncated"):
            predict(daemon, "plain", file[:size])


def test_a_jpeg_that_lost_its_middle_is_refused(daemon):
    file = saved(scene(320, 240))
    with refusal(400, "truncated"):
        predict(daemon, "plain", file[: len(file) // 2] + b"\xff\xd9")


def scans_of(picture):
    """The start of a progressive JPEG, and each scan with the Huffman tables before it."""
    file = KINDS["progressive"](picture.convert("L"))[:-2]
    start, *scans = file.split(b"\xff\xc4")
    return start, [b"\xff\xc4" + scan for scan in scans]


def test_a_jpeg_that_lost_a_scan_is_refused(daemon):
    start, scans = scans_of(scene(64, 48))
    assert predict(daemon, "plain", b"".join([start, *scans, b"\xff\xd9"]))
    with refusal(400, "Inconsistent progression"):
        predict(daemon, "plain", b"".join([start, *scans[1:], b"\xff\xd9"]))


def test_a_jpeg_may_have_a_hundred_scans(daemon):
    start, scans = scans_of(scene(64, 48))
    # At full precision, a scan may be repeated. That is the last byte of its header.
    first = bytearray(scans[0])
    first[first.index(b"\xff\xda") + 9] = 0
    assert predict(daemon, "plain", start + first * 100 + b"\xff\xd9")
    with refusal(400, "over 100 scans"):
        predict(daemon, "plain", start + first * 101 + b"\xff\xd9")


def test_a_pngs_metadata_is_never_unpacked(daemon):
    picture, notes = scene(64, 48), PngImagePlugin.PngInfo()
    notes.add_itxt("XML:com.adobe.xmp", " " * (9 << 20), zip=True)
    for index in range(1500):
        notes.add_text(f"note {index}", "text")
    noted = saved(picture, "PNG", pnginfo=notes)
    assert predict(daemon, "plain", noted) == predict(daemon, "plain", saved(picture, "PNG"))


@pytest.mark.parametrize("name", ["GIF", "WebP", "BMP", "TIFF", "AVIF", "PPM", "ICO", "PDF"])
def test_other_formats_are_refused_by_name(daemon, name):
    scene(32, 32).save(file := io.BytesIO(), name)
    with refusal(400, f"is {name}: send a JPEG or a PNG"):
        predict(daemon, "plain", file.getvalue())


@pytest.mark.parametrize(
    ("body", "cause"),
    [(b"", "empty"), (b"hello", "not a JPEG or a PNG"), (b"\0\0\0\x18ftypheic\0\0", "HEIC")],
)
def test_what_is_no_picture_is_refused(daemon, body, cause):
    with refusal(400, cause):
        predict(daemon, "plain", body)


def claiming(jpeg, width, height):
    start = max(jpeg.find(b"\xff\xc0"), jpeg.find(b"\xff\xc2")) + 5
    return jpeg[:start] + height.to_bytes(2) + width.to_bytes(2) + jpeg[start + 4 :]


def test_too_many_pixels_are_refused_from_the_header(daemon):
    jpeg = saved(scene(16, 16))
    for file in [claiming(jpeg, 16000, 16000), png_of(16000, 16000, b""), png_of(70000, 1, b"")]:
        with refusal(400, "the limit is 250000000 pixels"):
            predict(daemon, "plain", file)
    with refusal(400, "truncated"):  # a phone's largest gets past its header
        predict(daemon, "plain", claiming(jpeg, 16384, 12288))


def test_decoding_keeps_to_the_memory_limit(daemon):
    side = 5000  # 75 MB of pixels
    for file in [png_of(side, side, bytes(626 * side), 1, 0), saved(Image.new("L", (side, side)))]:
        assert np.abs(seen_by_plain(daemon, file)).max() < 1
    with refusal(503, "progressive"):
        predict(daemon, "plain", claiming(KINDS["progressive"](scene(16, 16)), side, side))
    assert predict(daemon, "plain", saved(scene(16, 16)))

"""Pictures in every kind of file, and models that show what became of them."""

import io
import json
import struct
import zlib

import numpy as np
import onnx
from PIL import Image

from tests.support.models import save_model

BOX = ("x_min", "y_min", "x_max", "y_max")
# Undoes what a viewer does for each of EXIF's orientations.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def scene(width, height):
    """Smooth colours, with no symmetry."""
    coarse = np.random.default_rng(1).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def saved(picture, kind="JPEG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **{"quality": 95, "compress_level": 1, **options})
    return file.getvalue()


def turned(picture, orientation, kind="JPEG", endian=">"):
    exif = Image.Exif()
    exif.endian = endian
    exif[0x112] = orientation
    return saved(picture.transpose(STORED[orientation]), kind, exif=exif)


def without_huffman_tables(jpeg):
    while (start := jpeg.find(b"\xff\xc4", 0, jpeg.index(b"\xff\xda"))) >= 0:
        jpeg = jpeg[:start] + jpeg[start + 2 + int.from_bytes(jpeg[start + 2 : start + 4]) :]
    return jpeg


def with_wrong_scan_header(jpeg):
    """Some phones give a baseline scan's last coefficient as 0."""
    at = jpeg.index(b"\xff\xda") + 12
    return jpeg[:at] + b"\0" + jpeg[at + 1 :]


def png_of(width, height, rows, depth=8, colour=2, interlaced=False):
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows, 1), b"IEND"]
    framed = ((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def png_beyond_pillow(picture, depth=8, interlaced=False):
    pixels = np.asarray(picture)
    pixels = (pixels.astype(np.uint16) * 256 + 99).astype(">u2") if depth == 16 else pixels
    adam7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
    passes = [*adam7, (0, 1, 1, 2)] if interlaced else [(0, 0, 1, 1)]
    rows = [row for x, y, across, down in passes for row in pixels[y::down, x::across] if row.size]
    return png_of(*picture.size, b"".join(b"\0" + r.tobytes() for r in rows), depth, 2, interlaced)


def with_alpha(picture, mode):
    picture = picture.convert(mode)
    picture.putalpha(Image.linear_gradient("L").resize(picture.size))
    return saved(picture, "PNG")


KINDS = {
    "baseline": saved,
    "progressive": lambda p: saved(p, progressive=True),
    "full-chroma": lambda p: saved(p, subsampling=0),
    "restarts": lambda p: saved(p, restart_marker_rows=1),
    "grey": lambda p: saved(p.convert("L")),
    "cmyk": lambda p: saved(p.convert("CMYK")),
    "webcam": lambda p: without_huffman_tables(saved(p, subsampling=1)) + bytes(100),
    "stray-bytes": lambda p: saved(p)[:-2] + bytes(20) + b"\xff\xd9",
    "wrong-scan-header": lambda p: with_wrong_scan_header(saved(p)),
    "unknown-jfif": lambda p: saved(p).replace(b"JFIF\0\1", b"JFIF\0\2", 1),
    **{f"exif-{n}": lambda p, n=n: turned(p, n, endian="<>"[n % 2]) for n in STORED},
    "png": lambda p: saved(p, "PNG"),
    "png-grey": lambda p: saved(p.convert("L"), "PNG"),
    "png-1-bit": lambda p: saved(p.convert("1", dither=Image.Dither.NONE), "PNG"),
    "png-palette": lambda p: saved(p.quantize(16), "PNG", transparency=3),
    "png-alpha": lambda p: with_alpha(p, "RGB"),
    "png-grey-alpha": lambda p: with_alpha(p, "L"),
    "png-16-bits": lambda p: png_beyond_pillow(p, depth=16),
    "png-interlaced": lambda p: png_beyond_pillow(p, interlaced=True),
    "png-exif": lambda p: turned(p, 6, "PNG"),
}


def form(**fields):
    """A body and its headers. Bytes are sent as requests sends a file without a name."""
    body = b""
    for name, value in fields.items():
        is_file = isinstance(value, bytes)
        body += f'--b0\r\nContent-Disposition: form-data; name="{name}"'.encode()
        body += f'; filename="{name}"'.encode() if is_file else b""
        body += b"\r\n\r\n" + (value if is_file else str(value).encode()) + b"\r\n"
    return body + b"--b0--\r\n", {"Content-Type": "multipart/form-data; boundary=b0"}


def predict(client, model, picture, query=""):
    return client.post(f"/v2/models/{model}/predict{query}", picture)["predictions"]


def post_form(client, route, **fields):
    return json.loads(client.request("POST", route, *form(**fields))[1])


def box_of(prediction):
    return np.array([prediction[key] for key in BOX])


def overlap(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


# A classifier with a class for each element of its input, whose score gives that element away.
MIRROR_TASK = {"classify": True, "max_predictions": 1000}


def save_mirror(path, shape, dtype="float", first="r = Cast<to = 1>(x)", **weights):
    text = f"""mirror ({dtype}{list(shape)} x) => (float[1, {np.prod(shape)}] y) {{
        {first}
        f = Flatten<axis = 0>(r)
        s = Div(f, spread)
        y = Sigmoid(s)
    }}"""
    return save_model(path, text, spread=np.float32(256), **weights)


def mirrored_input(client, model, picture, shape):
    scores = np.full(np.prod(shape), np.nan)
    for each in predict(client, model, picture):
        scores[int(each["label"])] = each["confidence"]
    return (np.log(scores / (1 - scores)) * 256).reshape(shape)


TYPES = {"float32": "float", "int64": "int64", "uint8": "uint8"}


def save_fixed_answer(path, inputs, outputs, first="", metadata=None):
    """A model that gives these arrays whatever it sees. Its picture is the input x."""
    declared = [f"{TYPES[a.dtype.name]}{list(a.shape)} {name}" for name, a in outputs.items()]
    lines = [
        f"{name}_zero = CastLike(zero, {name}_stored) {name} = Add({name}_stored, {name}_zero)"
        for name in outputs
    ]
    text = f"""fixed ({inputs}) => ({", ".join(declared)}) {{
        real = Cast<to = 1>(x)
        least = ReduceMin<keepdims = 0>(real)
        zero = Sub(least, least)
        {first} {" ".join(lines)}
    }}"""
    save_model(path, text, **{f"{name}_stored": array for name, array in outputs.items()})
    model = onnx.load(path)
    onnx.helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path

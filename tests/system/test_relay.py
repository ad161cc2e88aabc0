"""Relay text: TVM's own cases, the operators that are made of others, and the syntax."""

import numpy as np
import pytest

from tests.support.daemon import Daemon, run
from tests.support.tvm import CASES, assert_gives_tvms_outputs, params_bytes, relay_metadata

X = np.random.default_rng(0).normal(size=(2, 4, 6, 6)).astype(np.float32)
SIGNATURE = "%x: Tensor[(2, 4, 6, 6), float32]"
GAMMA = np.float32([1, 2, 3, 4])


def write(folder, body, signature=SIGNATURE, metadata=""):
    path = folder / "model.relay"
    path.write_text(f'#[version = "0.0.5"]\ndef @main({signature}) {{\n{body}\n}}\n{metadata}')
    return path


def infer(path, inputs, **options):
    with Daemon(path, **options) as daemon:
        assert daemon.models["model"]["error"] is None
        return list(daemon.infer("model", inputs).values())


@pytest.mark.parametrize("name", CASES)
def test_gives_tvms_outputs(test_data, name):
    case = test_data / "tvm" / name
    with Daemon(case / "model.relay") as daemon:
        assert_gives_tvms_outputs(daemon, "model", case)


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def adaptive(combine, rows, columns):
    def spans(count):
        return [slice(i * 6 // count, -(-(i + 1) * 6 // count)) for i in range(count)]

    cells = [[combine(X[:, :, r, c], axis=(2, 3)) for c in spans(columns)] for r in spans(rows)]
    return np.transpose(cells, (2, 3, 0, 1))


CHANNELS = GAMMA[:, None, None]
MATRIX = X.reshape(8, 36)
BLOCKS = X.reshape(2, 4, 3, 2, 3, 2).transpose(0, 3, 5, 1, 2, 4).reshape(2, 16, 3, 3)
OPERATORS = {
    "annotation.stop_fusion(%x)": X,
    "arange(1f, 3f, 0.5f)": np.float32([1, 1.5, 2, 2.5]),
    'arange(7, 0, -3, dtype="int64")': np.int64([7, 4, 1]),
    "arange(0, 3, 1, start=meta[relay.Constant][0], stop=meta[relay.Call][0], step=1)": np.int32(
        [0, 1, 2]
    ),
    'broadcast_to(%g, shape=[2, 4], dtype="float32")': np.stack([GAMMA, GAMMA]),
    "cast_like(%x, 1i64)": X.astype(np.int64),
    "cumsum(%m)": np.cumsum(X),
    "cumprod(%m, axis=0)": np.cumprod(MATRIX, 0),
    "fast_tanh(%x)": np.tanh(X),
    'full(2, shape=[2, 3], dtype="float32")': np.full((2, 3), 2, np.float32),
    "full_like(%x, 3)": np.full_like(X, 3),
    "isfinite(log(%x))": X > 0,
    'layout_transform(%x, src_layout="NCHW", dst_layout="NHWC")': X.transpose(0, 2, 3, 1),
    "log2(abs(%x))": np.log2(abs(X)),
    "ndarray_size(%x)": np.int32(288),
    'one_hot(argmax(%m, axis=[0]), 1f, 0f, depth=8, axis=0, dtype="float32")': np.float32(
        MATRIX.max(0) == MATRIX
    ),
    'ones(shape=[3], dtype="int8")': np.ones(3, np.int8),
    "repeat(%x, repeats=3, axis=-2)": np.repeat(X, 3, -2),
    "reshape_like(%x, %m, lhs_begin=2, rhs_begin=1)": X.reshape(2, 4, 36),
    "reverse(%x, axis=1)": X[:, ::-1],
    'shape_of(%x, dtype="int64")': np.int64(X.shape),
    "slice_like(%m, %x, axes=[1])": MATRIX[:, :4],
    "sort(%m, axis=0, is_ascend=False)": np.sort(MATRIX, 0)[::-1],
    'sort(%m, dtype="int32")': np.sort(MATRIX),
    "split(%x, indices_or_sections=2, axis=2).1": X[:, :, 3:],
    "split(%x, indices_or_sections=[2], axis=2).1": X[:, :, 2:],
    "split(%x, indices_or_sections=[meta[runtime.BoxInt][0]], axis=1).0": X[:, :3],
    "topk(%m, k=3).0": np.sort(MATRIX)[:, :-4:-1],
    'topk(%m, k=2, ret_type="indices", is_ascend=True, dtype="int64")': np.argsort(MATRIX)[:, :2],
    "trunc_divide(%x, 0.5f)": np.trunc(X * 2),
    "zeros_like(%x)": np.zeros_like(X),
    "nn.adaptive_avg_pool2d(%x, output_size=[3, 2])": adaptive(np.mean, 3, 2),
    "nn.adaptive_avg_pool2d(%x, output_size=[4, 5])": adaptive(np.mean, 4, 5),
    "nn.adaptive_max_pool2d(%x, output_size=[4])": adaptive(np.max, 4, 4),
    "nn.space_to_depth(%x, block_size=2)": BLOCKS,
    "nn.depth_to_space(nn.space_to_depth(%x, block_size=2), block_size=2)": X,
    'nn.depth_to_space(%x, block_size=2, mode="CRD")': X.reshape(2, 1, 2, 2, 6, 6)
    .transpose(0, 1, 4, 2, 5, 3)
    .reshape(2, 1, 12, 12),
    "nn.group_norm(%x, %g, %g, num_groups=2)": (
        standardised(X.reshape(2, 2, -1), 2).reshape(X.shape) * CHANNELS + CHANNELS
    ),
    "nn.instance_norm(%x, %g, %g, center=False)": standardised(X, (2, 3)) * CHANNELS,
    "nn.l2_normalize(%x, eps=1e-05f, axis=[1])": X / np.linalg.norm(X, axis=1, keepdims=True),
    "nn.matmul(%m, %m, units=None, transpose_a=True)": MATRIX.T @ MATRIX,
    "nn.mirror_pad(%m, pad_width=[[1, 2], [0, 3]])": np.pad(MATRIX, [(1, 2), (0, 3)], "symmetric"),
    "nn.upsampling(%x, scale_h=2f, scale_w=3f)": X.repeat(2, 2).repeat(3, 3),
    'qnn.batch_matmul(%b, %b, 0, 1, 1f, 1f, out_dtype="int32", transpose_b=True)': np.int32(
        [[[2, 8], [4, 18]]]
    ),
    "qnn.concatenate((%q, %q), (1f, 2f), (0, 1), 1f, 10)": np.int8(
        [11, 12, 13, 14, 10, 12, 14, 16]
    ),
    "variance(%x, mean(%x, axis=[1], keepdims=True), axis=[1], unbiased=True)": X.var(1, ddof=1),
}


@pytest.mark.parametrize("way", ["fixed", "free", "through_json"])
def test_operators_that_are_made_of_others(tmp_path, way):
    body = f"""let %m = reshape(%x, newshape=[8, 36]);
        let %g: Tensor[(4), float32] = meta[relay.Constant][0];
        let %q = cast(%g, dtype="int8");
        let %b = reshape(%q, newshape=[1, 2, 2]);
        ({", ".join(OPERATORS)})"""
    signature = "%x: Tensor[(?, 4, ?, ?), float32]" if way == "free" else SIGNATURE
    path = write(tmp_path, body, signature, relay_metadata([GAMMA], boxed=[3]))
    if way == "free":
        run("tensorc", path, "--only-general", "-o", path := tmp_path / "model.bundle")
    if way == "through_json":
        run("tensorc", path, "--emit", "graph-json", "-o", tmp_path / "model.json")
        path = tmp_path / "model.json"
    for (text, want), got in zip(OPERATORS.items(), infer(path, {"x": X}), strict=True):
        np.testing.assert_allclose(got, want, 1e-4, 1e-5, err_msg=text, strict=True)


def test_names_comments_and_other_definitions(tmp_path):
    (tmp_path / "model.relay").write_text("""#[version = "0.0.5"]
        type List[A] {
          Cons(A, List[A]),
          Nil,
        }
        def @main(%a/b:0: Tensor[(?, 2), int64] /* ty=Tensor[(?, 2), int64] span=x{(: 0 */,
                  %a/b:0.1: int64, %v_param_1: Tensor[(2), int64],
                  output_tensor_names=["a, b)", "\\x41\\""], hash="0") {
          %0 = (%a/b:0, (%a/b:0.1, %v_param_1),); // a remark
          %1 = %0.1;
          %2 = add(%0.0, %1.0) /* ty=Tensor[(?, 2), int64] */;
          %3 = multiply(%2, %0.1.1);
          subtract(%3, 5000000000 /* ty=int64 */)
        }
        def @unused(%y: int32) { if (True) { %y } else { %y } }""")
    (tmp_path / "model.params").write_bytes(params_bytes({"_param_1": np.int64([2, 3])}))
    x = np.arange(6).reshape(3, 2)
    [got] = infer(tmp_path / "model.relay", {"a/b:0": x, "a/b:0.1": np.int64(1)})
    np.testing.assert_array_equal(got, (x + 1) * [2, 3] - 5000000000, strict=True)


def test_the_params_file_decides_what_is_an_input(tmp_path):
    path = write(tmp_path, "subtract(%a, %b)", "%a: float32, %b: float32")
    one, five, cache = np.float32(1), np.float32(5), tmp_path / "cache"
    assert infer(path, {"a": five, "b": one}, cache=cache) == [4]
    (tmp_path / "model.params").write_bytes(params_bytes({"a": one}))
    assert infer(path, {"b": five}, cache=cache) == [-4]
    (tmp_path / "model.params").write_bytes(params_bytes({"b": one}))
    assert infer(path, {"a": five}, cache=cache) == [4]


@pytest.mark.parametrize(("version", "order"), [("0.11.1", "oi"), ("0.12.0", "io")])
def test_the_default_layout_of_a_transposed_convolution(tmp_path, version, order):
    weight = X[0, :, :4, :1, None]
    body = "nn.conv2d_transpose(%x, meta[relay.Constant][0], channels=4, kernel_size=[1, 1])"
    path = write(tmp_path, body, metadata=relay_metadata([weight], version=version))
    want = np.einsum(f"nihw,{order}->nohw", X, weight[:, :, 0, 0])
    np.testing.assert_allclose(infer(path, {"x": X})[0], want, 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("add(%x, %y)", "line 3: %y is not declared"),
        ("add(%x, meta[relay.Constant][0])", "show_meta_data=True"),
        ("if (True) { %x } else { %x }", '"if" is not supported'),
        ("@other(%x)", "calls to other functions"),
        ("add(%x %x)", 'line 3: expected ")"'),
        ("add(%x, 3000000000)", "does not fit in int32"),
        ("nn.relu(%x) /* ty=Tensor[(2, 4), float32] */", "but the file states float32[2, 4]"),
        ("nn.relu(%x, slope=2)", "line 3: nn.relu: the attribute slope=2 is not supported"),
        ("nn.softmax(%x, axis=meta[relay.Constant][0])", "axis must hold integers"),
        ("zeros_like(%x, axes=[1, 2])", "the attribute axes is not supported"),
        ("nn.softmax(%x, axis=1, axis=2)", "the attribute axis is given twice"),
        ("reshape(%x, newshape=[0, -1], reverse=True)", "the attribute reverse=1"),
        ("nn.dense(ones(shape=[2, 2]), ones(shape=[2, 2]), transpose_b=False)", "transpose_b=0"),
        ('nn.conv2d_transpose(%x, ones(shape=[4, 4, 1, 1]), out_layout="NHWC")', "out_layout=NHWC"),
        ('image.grid_sample(%x, ones(shape=[2, 2, 3, 3]), layout="NHWC")', "layout=NHWC"),
        ('take(%x, 0, mode="raise")', "mode cannot be raise"),
        ('strided_slice(%x, begin=[0], end=[1], slice_mode="all")', "slice_mode cannot be all"),
        ('nn.depth_to_space(%x, block_size=2, mode="RCD")', "mode cannot be RCD"),
        ('topk(%x, ret_type="all")', "ret_type cannot be all"),
        ("repeat(%x, repeats=[1, 2])", "repeats must be one integer"),
        ("zeros_like(%x, 1f)", "it takes 1 operands, not 2"),
        ("nn.dropout(%x).1", "no field 1"),
        ("split(%x, indices_or_sections=4, axis=2)", "6 items cannot be cut into 4 parts"),
        ("(" * 200 + "%x" + ")" * 200, "nested more than 100 deep"),
        (
            "%0 = (%x, %x);" + "".join(f"%{i + 1} = (%{i}, %{i});" for i in range(60)) + "%60",
            "more",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_named(tmp_path, body, message):
    result = run("tensorc", write(tmp_path, body), "-o", tmp_path / "out", check=False)
    assert result.returncode == 1
    assert message in result.stderr


def test_check_lists_every_problem(tmp_path):
    stated = "/* ty=Tensor[(2, 4, 6, 6), float32] */"
    body = f"%0 = nn.fifo({'%x'}) {stated};\n%1 = stft(%0) {stated};\nsqueeze(%1, axis=[1])"
    lines = run("tensorc", write(tmp_path, body), "--check", check=False).stdout.splitlines()
    assert [line[:6] for line in lines] == ["line 3", "line 4", "line 5"]
    assert "nn.fifo is not supported" in lines[0]

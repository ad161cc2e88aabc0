"""Operators whose extents are free, or come from the data: one program gives ONNX Runtime's answer
at every size."""

import re
from dataclasses import dataclass

import numpy as np
import onnx
import pytest

from tests.support.daemon import Daemon
from tests.support.free_shapes import check_requests
from tests.support.models import random_tensor, save_model


@dataclass
class Case:
    """A request gives each free dimension, and any input that is not random, by its name.

    In `body`, `@1,2` is a constant vector and `@1` a scalar. Its outputs are those named y...
    """

    inputs: str
    body: str
    requests: list
    waits: int = 0
    opset: int = 19


def each(**lists):
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]


LENGTHS = each(n=[5, 0, 1, 18])
SOME_LENGTHS = each(n=[5, 1, 18])
PICTURES = each(n=[1, 2, 1, 3], h=[7, 4, 12, 5], w=[10, 9, 3, 4])
PICTURE = "float[n, 2, h, w] x"
# `rows` is [count, 3], and `count` a vector of one.
SELECTION = "float[n, 3] x, bool[n] m"
SELECT = "rows = Compress<axis = 0>(x, m) count = Shape<end = 1>(rows) "
SELECTIONS = each(n=[4, 4, 4, 0, 6], m=[[1, 0, 1, 1], [0] * 4, [0, 1, 0, 0], [], [1] * 6])

CASES = {
    "shape": Case("float[n, 3] x", "y = Shape(x) y2 = Size(x)", LENGTHS),
    "reshape_by_codes": Case("float[n, 6] x", "y = Reshape(x, @0,-1,2)", SOME_LENGTHS),
    "reshape_by_input": Case(
        "float[n, 6] x, int64[3] s",
        "y = Reshape(x, s)",
        each(n=[2, 2, 4, 1, 2, 2], s=[[3, 2, 2], [0, -1, 2], [-1, 0, 1], [1, 1, -1], [5, 1, -1],
                                      [-2, 3, 2]]),
    ),
    "reshape_to_zero": Case(
        "float[n, 6] x, int64[2] s",
        "y = Reshape<allowzero = 1>(x, s)",
        each(n=[0, 2, 2], s=[[4, 0], [-1, 4], [0, 6]]),
    ),
    "reshape_copies_for_an_empty_extent": Case(
        "float[a, b] x, float[n] z",
        "s = Shape(z) t = Concat<axis = 0>(s, @-1,) y = Reshape(x, t)",
        each(a=[2, 2], b=[6, 6], n=[3, 0]),
        waits=1,
    ),
    "reshape_copies_for_no_rows": Case(
        SELECTION + ", float[6, 2] z",
        SELECT + "t = Concat<axis = 0>(count, @-1,) y = Reshape(z, t)",
        SELECTIONS,
    ),
    "flatten": Case(PICTURE, "y = Flatten<axis = 3>(x)", PICTURES),
    "squeeze": Case("float[1, n] x", "y = Squeeze(x)", LENGTHS, waits=1),
    "squeeze_a_free_axis": Case("float[n, 2] x", "y = Squeeze(x, @0,)", LENGTHS),
    "expand": Case(
        "float[n, 1] x, int64[3] s",
        "y = Expand(x, s)",
        each(n=[3, 1, 3, 3, 1], s=[[2, 1, 4], [1, 5, 2], [1, 3, 0], [1, 2, 1], [1, 0, 1]]),
    ),
    "constant_of_shape": Case(
        "int64[2] s", "y = ConstantOfShape(s)", each(s=[[2, 3], [0, 3], [1, 1], [-1, 2]])
    ),
    "slice": Case(
        "float[n, 2] x, int64[1] a, int64[1] b",
        "y = Slice(x, a, b) y2 = Slice(x, a, b, @0,, @2,) y3 = Slice(x, a, b, @0,, @-2,)",
        each(n=[6, 6, 6, 6, 1, 5, 5], a=[1, -2, 5, -9, 0, 4, -1],
             b=[4, 2**63 - 1, 0, -(2**63), 1, -9, 2**31 - 1]),
    ),
    "slice_by_constants": Case(
        "float[n] x",
        "y = Slice(x, @1,, @-1,) y2 = Slice(x, @-3,, @99,) y3 = Slice(x, @-1,, @-99,, @0,, @-1,)",
        LENGTHS,
    ),
    "split_equally": Case(
        "float[n] x", "y, y2, y3 = Split<num_outputs = 3>(x)", each(n=[3, 8, 5, 12])
    ),
    "split_by_input": Case(
        "float[n] x, int64[2] s",
        "y, y2 = Split(x, s)",
        each(n=[5, 5, 0, 5], s=[[2, 3], [0, 5], [0, 0], [2, 2]]),
    ),
    "concat": Case(
        "float[a, n] x, float[b, m] z",
        "y = Concat<axis = 1>(x, z)",
        each(a=[2, 2, 2, 2], b=[2, 2, 2, 3], n=[3, 0, 0, 1], m=[1, 4, 0, 1]),
    ),
    "concat_with_an_empty_misfit": Case(
        "float[a, n] x, float[b, m] z",
        "y = Concat<axis = 1>(x, z)",
        each(a=[1], b=[2], n=[0], m=[4]),
        waits=1,
    ),
    "tile": Case(
        "float[n, 2] x, int64[2] r", "y = Tile(x, r)", each(n=[3, 1, 2], r=[[2, 3], [4, 1], [0, 1]])
    ),
    "pad": Case(
        "float[n] x, int64[2] p",
        'y = Pad(x, p) y2 = Pad<mode = "edge">(x, p) y3 = Pad<mode = "reflect">(x, p)',
        each(n=[5, 5, 6, 1], p=[[2, 3], [0, 0], [-1, 2], [0, 0]]),
    ),
    "center_crop_pad": Case(PICTURE, "y = CenterCropPad<axes = [2, 3]>(x, @6,5)", PICTURES),
    "integer_range": Case(
        "int64 a, int64 b, int64 c",
        "y = Range(a, b, c)",
        each(a=[0, 9, 3, 2**60, 0], b=[7, -1, 3, 2**60 + 3, 4], c=[2, -3, 1, 1, 0]),
    ),
    "float_range": Case(
        "float a, float b, float c",
        "y = Range(a, b, c)",
        each(a=[0, 2.5, 1, 0], b=[1, -1, 0, 4], c=[0.3, -0.5, 1, 0]),
    ),
    "float_range_of_an_extent": Case(
        "float[n] x",
        "s = Size(x) f = Cast<to = 1>(s) r = Range(@0.0, f, @1.0) y = Add(r, x)",
        LENGTHS,
    ),
    "one_hot": Case(
        "int64[n] i, int64 d",
        "y = OneHot(i, d, @0.0,1.0)",
        each(n=[3, 1], i=[[0, -1, 7], [0]], d=[4, 1]),
    ),
    "top_k": Case(
        "float[2, n] x, int64[1] k", "y, y2 = TopK(x, k)", each(n=[9, 1, 4, 4], k=[3, 1, 0, 5])
    ),
    "suppression": Case(
        "float[1, n, 4] b, float[1, 2, n] s, int64[1] k",
        "y = NonMaxSuppression(b, s, k, @0.2,)",
        each(n=[20, 20, 1, 0, 9], k=[3, 0, 5, 2, 2**63 - 1]),
    ),
    "resize_by_scales": Case(
        PICTURE,
        'y = Resize(x, , @1.0,1.0,2.0,0.75) y2 = Resize<mode = "linear">(x, , @1.0,1.0,1.3,0.7)',
        PICTURES,
    ),
    "resize_to_another_shape": Case(
        PICTURE + ", float[n, 2, a, b] z",
        's = Shape(z) y = Resize<mode = "linear">(x, , , s)',
        each(n=[1, 2], h=[4, 5], w=[6, 3], a=[9, 5], b=[4, 1]),
    ),
    "resize_keeps_samples_apart": Case(
        "float[n, 1, 1, 2] x, int64[4] s",
        'z = Resize<mode = "linear">(x, , , s) y = Slice(z, @0,, @1,)',
        each(n=[2], x=[[1, 2, np.inf, np.inf]], s=[[2, 1, 1, 4]]),
    ),
    "resize_leaves_equal_extents_alone": Case(
        "float[n, 2, h, w] x, int64[4] s",
        'e = Slice(@1.0,, @0,, @0,) y = Resize<nearest_mode = "ceil", '
        'coordinate_transformation_mode = "tf_half_pixel_for_nn">(x, e, e, s)',
        each(n=[2, 2], h=[3, 3], w=[4, 4], s=[[2, 2, 6, 8], [2, 2, 3, 8]]),
        opset=11,
    ),
    "resize_by_float_arithmetic": Case(
        PICTURE,
        "s = Shape(x) f = Cast<to = 1>(s) g = Mul(f, @1.0,1.0,1.5,0.6) r = Floor(g) "
        't = Cast<to = 7>(r) z = Resize<mode = "linear">(x, , , t) y = Conv(z, w)',
        PICTURES,
    ),
    "same_padding": Case(
        PICTURE,
        'y = Conv<auto_pad = "SAME_UPPER", strides = [2, 3]>(x, k) '
        'y2 = MaxPool<auto_pad = "SAME_LOWER", kernel_shape = [3, 2], strides = [2, 2]>(x) '
        'y3 = ConvTranspose<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, k)',
        PICTURES,
    ),
    "pools": Case(
        PICTURE,
        "y, y2 = MaxPool<kernel_shape = [2, 2], strides = [3, 2], ceil_mode = 1>(x) "
        "y3 = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 0, 1, 0]>(x) "
        "y4 = LpPool<kernel_shape = [2, 3]>(x) y5 = GlobalAveragePool(x)",
        PICTURES,
    ),
    "window_beyond_its_input": Case(
        "float[1, 1, n] x",
        "y = MaxPool<kernel_shape = [3], strides = [2]>(x)",
        each(n=[7, 2]),
        waits=1,
    ),
    "columns_to_image": Case(
        "float[1, 4, n] x, int64[2] s",
        "y = Col2Im<strides = [2, 2]>(x, s, @2,2)",
        each(n=[4, 6], s=[[4, 5], [7, 4]]),
    ),
    "blocks": Case(
        PICTURE,
        "y = SpaceToDepth<blocksize = 2>(x) y2 = DepthToSpace<blocksize = 2>(y)",
        each(n=[1, 2, 1], h=[2, 6, 3], w=[4, 2, 4]),
    ),
    "normalisations": Case(
        PICTURE,
        "y = InstanceNormalization(x, @1.0,2.0, @0.5,0.0) y2 = Softmax<axis = 2>(x)",
        PICTURES,
    ),
    "untyped_output_that_no_usual_size_fits": Case(
        "float[n, 11] x, float[13, m] z", "y = Add(x, z)", each(n=[13], m=[11])
    ),
    "gather": Case("float[n, 2] x", "y = Gather(x, @-1,2)", LENGTHS),
    "einsum": Case(
        "float[n, n] x, float[n, m] z",
        'y = Einsum<equation = "ii,ij->j">(x, z)',
        each(n=[3, 1], m=[2, 5]),
    ),
    "recurrence": Case(
        "float[n, b, 2] x",
        'y, y2 = GRU<hidden_size = 2, direction = "bidirectional">(x, gates, gates)',
        each(n=[4, 1, 7], b=[2, 1, 3]),
    ),
    "attention_with_a_past": Case(
        "float[1, 2, n, 4] x, float[1, 2, p, 4] z",
        "y, y2, y3 = Attention<is_causal = 1>(x, x, x, , z, z)",
        each(n=[3, 1, 2], p=[0, 3, 5]),
        opset=23,
    ),
    "short_time_transform": Case("float[1, n, 1] x", "y = STFT(x, @2, , @4)", each(n=[4, 11])),
    "window": Case("int64 n", "y = HannWindow(n)", each(n=[8, 3])),
    "unique": Case("int64[n] i", "y, y2, y3, y4 = Unique(i)", SOME_LENGTHS),
    "rows_against_rows": Case(
        SELECTION, SELECT + "t = Transpose(rows) p = MatMul(rows, t) y = Softmax(p)", SELECTIONS
    ),
    "rows_that_broadcast": Case(
        SELECTION + ", float[3, 3] z", SELECT + "y = Add(rows, z)", SELECTIONS
    ),
    "matrices_that_broadcast": Case(
        SELECTION + ", float[3, 3, 2] z", SELECT + "r = Unsqueeze(rows, @1,) y = MatMul(r, z)",
        SELECTIONS,
    ),
    "matrices_of_a_given_shape": Case(
        "float[12] x, int64[3] s, float[2, 3, 2] z",
        "r = Reshape(x, s) y = MatMul(r, z)",
        each(s=[[2, 2, 3], [1, 4, 3], [4, 1, 3]]),
    ),
    "window_beyond_its_rows": Case(
        SELECTION,
        SELECT + "t = Transpose(rows) u = Unsqueeze(t, @0,) "
        "y, y2 = MaxPool<kernel_shape = [2], strides = [2]>(u) "
        "y3 = AveragePool<kernel_shape = [3], strides = [3]>(u)",
        [request for request in SELECTIONS if any(request["m"])],
    ),
    "gather_empty_slices": Case(
        SELECTION, SELECT + "t = Transpose(rows) y = GatherND(t, @1,)", SELECTIONS
    ),
    # A size that reaches what must be fixed decides after all.
    "length_of_a_transform": Case(
        "float[1, 8, 1] x, int64[1] k",
        "z = Slice(x, @0,, k, @1,) y = DFT(z)",
        each(k=[4, 6, 4]),
        waits=2,
    ),
    "rank_after_a_squeeze": Case(
        "float[2, 8] x, int64[1] k",
        "z = Slice(x, @0,, k, @1,) y = Squeeze(z)",
        each(k=[4, 1, 4]),
        waits=1,
    ),
}  # fmt: skip
WEIGHTS = {"w": (3, 2, 1, 1), "k": (2, 2, 3, 3), "gates": (2, 6, 2)}


def save_case(path, case):
    constants = {}

    def name_constant(match):
        numbers = np.array([(float if "." in x else int)(x) for x in match[1].split(",") if x])
        numbers = numbers.astype(np.float32) if "." in match[1] else numbers
        constants[name := f"c{len(constants)}"] = numbers if "," in match[1] else numbers[0]
        return name

    body = re.sub(r"@([-\d.]+(?:(?:,[-\d.]+)+|,(?=[,)]))?)", name_constant, case.body)
    for name, shape in WEIGHTS.items():
        if re.search(rf", {name}\)", body) and not re.search(rf" {name}(,|$)", case.inputs):
            constants[name] = random_tensor(*shape)
    outputs = ", ".join(sorted(set(re.findall(r"\by\d?\b", body))))
    return save_model(
        path, f"g ({case.inputs}) => ({outputs}) {{ {body} }}", case.opset, **constants
    )


def inputs_for(path, request):
    random, inputs = np.random.default_rng(0), {}
    for port in onnx.load(path).graph.input:
        tensor = port.type.tensor_type
        shape = [dim.dim_value or request[dim.dim_param] for dim in tensor.shape.dim]
        values = request.get(port.name, 2 * random.standard_normal(shape))
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        inputs[port.name] = np.array(values, dtype).reshape(shape)
    return inputs


@pytest.mark.parametrize("name", CASES)
def test_sizes(tmp_path, name):
    case = CASES[name]
    path = save_case(tmp_path / "m.onnx", case)
    with Daemon(path) as daemon:
        check_requests(daemon, "m", path, [inputs_for(path, r) for r in case.requests], case.waits)

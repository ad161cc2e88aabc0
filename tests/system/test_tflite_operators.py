"""Each TFLite operator in float32, int8 and uint8, against LiteRT's reference kernels."""

import itertools

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.support.daemon import Daemon
from tests.support.tflite import Reference, assert_close
from tests.support.tflite_network import RELU, RELU6, RELU_N1_TO_1, SAME, VALID, Network


def convolutions(net):
    x = net.image(2, 9, 8, 6)
    net.convolve(x, 6, 20, (3, 3), act=RELU6)
    net.convolve(x, 6, 7, (2, 5), stride=2, act=RELU_N1_TO_1)
    net.convolve(x, 6, 16, (3, 2), padding=VALID, dilationHFactor=2, dilationWFactor=3)
    net.convolve(x, 3, 4, (1, 1), act=RELU)
    net.convolve(x, 0, 6, (3, 3), stride=2, act=RELU, depthMultiplier=1)
    net.convolve(x, 0, 12, (5, 3), depthMultiplier=2, dilationHFactor=2)
    for padding, size in [(SAME, [2, 18, 16, 5]), (VALID, [2, 19, 17, 5])]:
        weights, bias = net.weights(x, (5, 3, 3, 6))
        options = {"strideH": 2, "strideW": 2, "padding": padding, "to": net.spanning(4)}
        net.apply("TRANSPOSE_CONV", [size, weights, x, bias], "TransposeConv", **options)


def products(net):
    x = net.image(2, 40, 35)
    for keep, per_channel in [(False, False), (True, True)]:
        weights = net.weights(x, (37, 35), per_channel=per_channel)
        options = {"keepNumDims": keep, "fusedActivationFunction": RELU * keep}
        net.apply("FULLY_CONNECTED", [x, *weights], "FullyConnected", to=net.spanning(6), **options)
    weights = net.weights(x, (3, 70), per_channel=False)[0]
    net.apply("FULLY_CONNECTED", [x, weights, None], "FullyConnected", to=net.spanning(6))
    if net.dtype != np.uint8:
        y = net.image(1, 9, 40)
        net.apply("BATCH_MATMUL", [x, y], "BatchMatMul", to=net.spanning(90), adjX=True, adjY=True)


def pools(net):
    x = net.image(1, 7, 10, 12)
    for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        for height, width, stride, padding in [(3, 2, 2, SAME), (7, 10, 1, VALID)]:
            window = {"filterHeight": height, "filterWidth": width, "padding": padding}
            net.apply(op, [x], "Pool2D", strideH=stride, strideW=stride, **window)
    x = net.image(3, 7, 7, 300)
    net.apply("MEAN", [x, [1, 2]], "Reducer", keepDims=True, to=net.spanning(1))
    net.apply("MEAN", [x, [2, -2]], "Reducer")
    net.apply("SUM", [x, [1]], "Reducer", to=net.spanning(20))
    net.apply("REDUCE_MAX", [x, [0, 3]], "Reducer")
    net.apply("REDUCE_MIN", [x, [1]], "Reducer", keepDims=True)
    net.apply("ARG_MAX", [x, [3]], "ArgMax", dtype="int32", outputType=2)
    net.apply("ARG_MIN", [x, [1]], "ArgMin", dtype="int64", outputType=4)


def resizing(net):
    x = net.image(1, 5, 6, 4)
    for corners, centres in [(False, False), (True, False), (False, True)]:
        options = {"alignCorners": corners, "halfPixelCenters": centres}
        net.apply("RESIZE_BILINEAR", [x, [9, 4]], "ResizeBilinear", steps=1, **options)
        net.apply("RESIZE_NEAREST_NEIGHBOR", [x, [13, 4]], "ResizeNearestNeighbor", **options)


def arithmetic(net):
    a, b = net.image(40, 1, 30), net.image(20, 30)
    for op, act in [("ADD", RELU), ("SUB", 0), ("MUL", RELU6)]:
        net.apply(op, [a, b], op.title(), to=net.spanning(7), fusedActivationFunction=act)
    net.apply("PRELU", [b, net.image(30)], to=net.spanning(7))
    for op in ("MAXIMUM", "MINIMUM"):
        net.apply(op, [b, net.image(30, like=b)])
    if net.dtype != np.uint8:
        net.apply("SQUARED_DIFFERENCE", [a, b], to=net.spanning(60))
    divisors = np.float32([0.7, 2]) if net.is_real else np.array([90, 120], net.dtype)
    divisors = net.constant(divisors, **({} if net.is_real else {"scale": 0.01}))
    net.apply("DIV", [net.image(50, 2), divisors], "Div", to=net.spanning(5), steps=1)
    if net.dtype == np.int8:
        net.apply("ABS", [b], to=net.fixed(0.02, 0), steps=1)
        for scale, to in [(0.02, 0.03), (6.4461901e-6, 0.21498406)]:
            variances = net.input(net.dtype, [2000], scale, -128)
            net.apply("RSQRT", [variances], to=net.fixed(to, 0))
        net.apply("SQRT", [variances], to=net.fixed(1.6e-4, 0), steps=1)
    if net.is_real:
        net.apply("POW", [net.apply("ABS", [b]), net.image(30)])
        net.apply("REDUCE_PROD", [net.image(9, 3), [1]], "Reducer")
        net.apply("ADD_N", [b, b, net.image(20, 30)])
        for op in ("FLOOR_DIV", "FLOOR_MOD"):
            net.apply(op, [b, np.float32([0.75])])


def activations(net):
    x = net.image(100, 30)
    for op in ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH"):
        net.apply(op, [x], to=net.spanning(3))
    net.apply("LEAKY_RELU", [x], "LeakyRelu", to=net.spanning(3), alpha=0.2)
    net.apply("LOGISTIC", [x], to=net.fixed(1 / 256, 0))
    net.apply("TANH", [x], to=net.fixed(1 / 128, 128))
    net.apply("SOFTMAX", [x], "Softmax", to=net.fixed(1 / 256, 0), steps=1, beta=1.5)
    net.apply("LOG_SOFTMAX", [x], to=net.fixed(1 / 16, 255), steps=1)
    net.apply("L2_NORMALIZATION", [x], "L2Norm", to=net.fixed(1 / 128, 128), steps=1)
    for approximate in (False, True):
        net.apply("GELU", [x], "Gelu", to=net.spanning(3), approximate=approximate)
    if net.is_real:
        for op in ("CEIL", "COS", "ELU", "FLOOR", "NEG", "ROUND", "SIGN", "SIN", "SQUARE"):
            net.apply(op, [x])
        positive = net.apply("EXP", [x])
        for op in ("LOG", "RSQRT", "SQRT"):
            net.apply(op, [positive])


def conversions(net):
    x = net.image(50, 20)
    if net.is_real:
        net.apply("CAST", [x], dtype="int32")
        halves = net.random.standard_normal(20).astype(np.float16)
        net.apply("ADD", [x, net.apply("DEQUANTIZE", [halves], to={})], "Add")
    else:
        net.apply("DEQUANTIZE", [x], dtype="float32")
    for dtype in ("int8", "uint8"):
        net.check("QUANTIZE", [x], [net.tensor(dtype, scale=0.023, zero_point=100)])


def comparisons(net):
    a = net.image(12, 9)
    b = net.image(12, 9, like=a)
    ops = ("EQUAL", "NOT_EQUAL", "LESS_EQUAL", "GREATER_EQUAL", "GREATER", "LESS")
    *_, above, below = [net.apply(op, [a, b], dtype="bool") for op in ops]
    either = net.apply("LOGICAL_OR", [above, below], dtype="bool")
    net.apply(
        "LOGICAL_AND", [either, net.apply("LOGICAL_NOT", [above], dtype="bool")], dtype="bool"
    )
    net.apply("REDUCE_ALL", [either, [0]], "Reducer", dtype="bool")
    rows = net.apply("REDUCE_ANY", [above, [1]], "Reducer", dtype="bool")
    net.apply("SELECT", [rows, a, b], to=net.like(a))
    net.apply("SELECT_V2", [below, a, b], to=net.like(a))


def movement(net):
    x = net.image(2, 4, 6, 8)
    y = net.image(2, 4, 6, 8, like=x)
    net.apply("CONCATENATION", [x, y], "Concatenation", axis=-2)
    if net.dtype == np.uint8:
        net.apply("CONCATENATION", [x, net.image(2, 4, 6, 3)], "Concatenation", axis=3, steps=1)
    net.apply("PACK", [x, y], "Pack", valuesCount=2, axis=1)
    net.apply("UNPACK", [x], "Unpack", count=2, num=2)
    net.apply("SPLIT", [[2], x], "Split", to=net.like(x), count=3, numSplits=3)
    net.apply("SPLIT_V", [x, [1, -1, 2], [-1]], "SplitV", count=3, numSplits=3)
    net.apply("RESHAPE", [x], "Reshape", newShape=[-1, 3])
    net.apply("RESHAPE", [y, net.apply("SHAPE", [x], "Shape", dtype="int32", outType=2)])
    net.apply("SQUEEZE", [net.apply("EXPAND_DIMS", [x, [-2]])], "Squeeze")
    net.apply("TRANSPOSE", [x, [3, 1, 0, 2]])
    net.apply("TILE", [x, [1, 2, 1, 2]])
    net.apply("SLICE", [x, [0, 1, 2, 3], [-1, 2, 3, -1]])
    net.apply("REVERSE_V2", [x, [2]])
    net.apply("GATHER", [x, [[3, 0], [5, 5]]], "Gather", axis=2)
    net.apply("BROADCAST_TO", [x, [3, 2, 4, 6, 8]])
    widths = [[0, 0], [1, 2], [3, 0], [0, 1]]
    net.apply("PAD", [x, widths])
    net.apply("PADV2", [x, widths, net.constant(np.array(7, net.dtype), **net.like(x))])
    for mode in (0, 1):
        net.apply("MIRROR_PAD", [x, widths], "MirrorPad", mode=mode)
    net.apply("SPACE_TO_DEPTH", [x], "SpaceToDepth", blockSize=2)
    net.apply("DEPTH_TO_SPACE", [x], "DepthToSpace", blockSize=2)
    blocks = net.apply("SPACE_TO_BATCH_ND", [x, [2, 3], [[1, 1], [0, 3]]])
    net.apply("BATCH_TO_SPACE_ND", [blocks, [2, 3], [[0, 1], [2, 0]]])
    for begin, end, strides, masks in [
        ([0, -3, 5, 1], [0, 0, 0, 7], [1, 1, -2, 3], {"beginMask": 1, "endMask": 7}),
        ([1, -1], [2, 0], [1, 1], {"shrinkAxisMask": 3}),
        ([0, 0, 2], [0, 0, 5], [1, 1, 1], {"ellipsisMask": 1, "newAxisMask": 2}),
        ([0, 0], [0, 0], [1, -1], {"beginMask": 3, "endMask": 3}),
    ]:
        net.apply("STRIDED_SLICE", [x, begin, end, strides], "StridedSlice", **masks)
    if net.is_real:
        net.apply("ZEROS_LIKE", [x])
        net.apply("FILL", [[2, 3], np.array(1.5, np.float32)], to={})
        net.apply("EMBEDDING_LOOKUP", [[1, 0, 1], x], to={})


def inverted_residuals(net):
    """The layers of MobileNet and EfficientNet-Lite, deep enough for a wrong bit to spread."""
    x = net.convolve(net.image(1, 33, 33, 3), 3, 16, (3, 3), stride=2, act=RELU6)
    for size in (3, 5):
        y = net.convolve(x, 16, 48, (1, 1))
        y = net.apply("HARD_SWISH", [y], to=net.spanning(5))
        y = net.convolve(y, 0, 48, (size, size), act=RELU6, depthMultiplier=1)
        gate = net.apply("MEAN", [y, [1, 2]], "Reducer", keepDims=True, to=net.spanning(3))
        gate = net.apply("LOGISTIC", [net.convolve(gate, 48, 48, (1, 1))], to=net.fixed(1 / 256, 0))
        y = net.convolve(net.apply("MUL", [y, gate], "Mul", to=net.spanning(5)), 48, 16, (1, 1))
        x = net.apply("ADD", [x, y], "Add", to=net.spanning(8))


def wide_activations(net):
    x = net.input(net.dtype, (1, 6, 6, 8), scale=1e-4)
    scales = net.random.uniform(1e-3, 2e-3, 5).astype(np.float32)
    weights = net.constant(net.random.integers(-127, 128, (5, 3, 3, 8), np.int8), scale=scales)
    bias = net.constant(net.random.integers(-(10**6), 10**6, 5), scale=scales * x.scale)
    options = {"strideH": 1, "strideW": 1, "fusedActivationFunction": RELU}
    net.apply("CONV_2D", [x, weights, bias], "Conv2D", to={"scale": 2e-4}, steps=2, **options)
    net.apply("ADD", [x, net.image(1, 6, 6, 8, like=x)], "Add", to={"scale": 3e-4}, steps=1)
    net.apply("MUL", [x, x], "Mul", to={"scale": 4e-4}, steps=1)


def indexing(net):
    x, y = net.image(3, 4, 5, 6), net.image(3, 40)
    net.apply("GATHER_ND", [x, net.fed([[[2, 0], [1, 3]], [[0, 0], [2, 3]]])])
    rows = net.fed(net.random.integers(0, 5, (3, 2, 2)), "int64")
    net.apply("GATHER", [x, rows], "Gather", axis=2, batchDims=1)
    net.apply("GATHER", [y, net.fed([[39], [0], [7]])], "Gather", axis=1, batchDims=-1)
    best = [net.tensor(net.dtype, **net.like(y)), net.tensor("int32")]
    net.check("TOPK_V2", [y, np.array(25, np.int32)], best)
    to = net.like(x)
    net.apply("SCATTER_ND", [net.fed([[3], [0], [1]]), x, [5, 4, 5, 6]], to=to)
    values = net.image(2, like=x)
    places = net.fed([[0, 3], [2, 1]])
    net.apply("SPARSE_TO_DENSE", [places, [3, 4], values, net.number(9, x)], "SparseToDense", to=to)
    square = net.apply("MATRIX_DIAG", [y])
    net.apply("MATRIX_SET_DIAG", [x, net.image(3, 4, 5, like=x)])
    net.apply("RANK", [square], dtype="int32")
    net.apply("DILATE", [y, [2, 3], net.number(5, y)])
    if net.dtype != np.int8:
        net.apply(
            "REVERSE_SEQUENCE", [x, net.fed([5, 0, 3, 2])], "ReverseSequence", seqDim=2, batchDim=1
        )
    if net.dtype != np.uint8:
        update = net.image(2, 4, 1, 3, like=x)
        net.apply("DYNAMIC_UPDATE_SLICE", [x, update, net.fed([1, 2, -7, 9])])


def segments(net):
    net.kernels = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    x = net.image(6, 2, 5)
    for kind in ("MAX", "MIN", "PROD", "SUM"):
        net.apply(f"UNSORTED_SEGMENT_{kind}", [x, net.fed([3, 0, -1, 3, 0, -5]), [4]])
    net.apply("UNSORTED_SEGMENT_MAX", [net.fed([4, -9, 2]), [1, 1, 0], [3]], dtype="int32")
    net.apply("SEGMENT_SUM", [x, [0, 0, 1, 1, 1, 2]])
    net.apply("SCATTER_ND", [net.fed([[1], [0], [1], [1], [3], [0]]), x, [4, 2, 5]], to={})
    for exclusive, reverse in [(False, True), (True, False)]:
        net.apply("CUMSUM", [x, [-1]], "Cumsum", exclusive=exclusive, reverse=reverse)
    on, off = np.array(2, np.float32), np.array(-1, np.float32)
    net.apply("ONE_HOT", [net.fed([[0, 3], [-1, 4]]), [4], on, off], "OneHot", to={}, axis=1)
    scores = net.fed([[1, np.nan, 3, -np.inf, 3]], "float32")
    net.check("TOPK_V2", [scores, [5]], [net.tensor("float32"), net.tensor("int32")])


def searches(net):
    net.apply(
        "WHERE", [net.inner("GREATER", [net.image(4, 5, 3), net.image(3)], "bool")], dtype="int64"
    )
    net.apply("WHERE", [net.fed([[0, 2.5], [-1, 0]], "float32")], dtype="int64")
    rounded = net.inner("ROUND", [net.image(30)], "float32")
    for x, dtype, code in [(rounded, "int32", 2), (net.fed([7, -1, 7, 3, -1]), "int64", 4)]:
        net.check(
            "UNIQUE", [x], [net.tensor(x.dtype), net.tensor(dtype)], "Unique", idxOutType=code
        )


def numbers(net):
    net.kernels = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    x, y = net.image(7, 9), net.image(7, 9)
    net.apply("ATAN2", [x, y])
    special = np.array(list(itertools.product([0.0, -0.0, 2, -np.inf, np.inf], repeat=2)))
    net.apply("ATAN2", [net.fed(column, "float32") for column in special.T])
    net.apply("BUCKETIZE", [x], "Bucketize", dtype="int32", boundaries=[-1, 0, 0.25])
    net.apply(
        "BUCKETIZE", [net.fed([-1, 0, 1, 2])], "Bucketize", dtype="int32", boundaries=[0, 1.5]
    )
    net.apply("FAKE_QUANT", [x], "FakeQuant", min=-0.7, max=1.9, numBits=5)
    for limits, dtype in [([9, -3, -4], "int32"), ([0.5, 2, 0.4], "float32")]:
        net.apply("RANGE", [np.array(limit, dtype) for limit in limits], dtype=dtype)
    net.apply("BROADCAST_ARGS", [[3, 1, 2], [4, 1]], dtype="int32")
    words = net.apply("BITCAST", [x], dtype="int32")
    net.apply("BITCAST", [net.apply("BITCAST", [x], dtype="int8")], dtype="uint32")
    counts = net.fed(np.resize([-2, 0, 1, 7, 31, 40], (7, 9)))
    for op in ("BITWISE_XOR", "RIGHT_SHIFT", "STABLEHLO_AND"):
        net.apply(op, [words, counts], dtype="int32")
    net.apply("STABLEHLO_SHIFT_LEFT", [net.fed([1, -3, 5]), net.fed([0, 4, 9])], dtype="int32")


def volumes(net):
    x = net.image(2, 5, 6, 7, 3)
    weights, bias = net.weights(x, (2, 3, 4, 3, 8), axis=4)
    for padding, (depth, height, width), dilation in [(SAME, (2, 1, 3), 1), (VALID, (1, 1, 1), 2)]:
        window = {"strideD": depth, "strideH": height, "strideW": width, "padding": padding}
        window |= {"dilationDFactor": dilation + 1, "dilationHFactor": dilation}
        y = net.apply(
            "CONV_3D", [x, weights, bias], "Conv3D", fusedActivationFunction=RELU, **window
        )
        back = [list(x.shape), weights, y, bias[:3]]
        net.apply("CONV_3D_TRANSPOSE", back, "Conv3D", to={}, **window)


def rare_layers(net):
    net.kernels = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"  # the reference LRN lacks its last tap
    x = net.image(2, 5, 6, 9)
    options = {"radius": 2, "bias": 1.5, "alpha": 0.3, "beta": 0.75}
    net.apply("LOCAL_RESPONSE_NORMALIZATION", [x], "LocalResponseNormalization", **options)
    net.apply("L2_POOL_2D", [x], "Pool2D", strideH=2, strideW=1, filterHeight=3, filterWidth=2)
    boxes, scores = net.image(40, 4), net.image(40)
    limits = [np.array(30, np.int32), np.array(0.2, np.float32), np.array(-0.5, np.float32)]
    net.apply("NON_MAX_SUPPRESSION_V4", [boxes, scores, *limits], dtype="int32", count=2)
    results = [net.tensor(dtype) for dtype in ("int32", "float32", "int32")]
    net.check("NON_MAX_SUPPRESSION_V5", [boxes, scores, *limits, np.array(0, np.float32)], results)
    halves = [net.fed([[0, 0, 1, 2], [0, 0, 1, 1]], "float32"), net.fed([2, 1], "float32")]
    limits[1] = np.array(0.5, np.float32)
    net.apply("NON_MAX_SUPPRESSION_V4", [*halves, *limits], dtype="int32", count=2)


def spectra(net):
    for shape, lengths in [((3, 1, 50), [1, 64]), ((2, 6, 11), [8, 8])]:
        spectrum = net.inner("RFFT2D", [net.image(*shape), lengths], "complex64")
        for op in ("REAL", "IMAG", "COMPLEX_ABS"):
            net.apply(op, [spectrum])
    z = net.inner(
        "MUL", [spectrum, net.inner("CAST", [net.image(5)], "complex64")], "complex64", "Mul"
    )
    turns = np.exp(1j * np.arange(5)).astype(np.complex64)
    z = net.inner("MUL", [z, turns], "complex64", "Mul")
    z = net.inner("RESHAPE", [z, [4, 1, 20]], "complex64")
    z = net.inner(
        "EXPAND_DIMS", [net.inner("SQUEEZE", [z], "complex64", "Squeeze"), [0]], "complex64"
    )
    net.apply("IMAG", [z])
    net.apply("CAST", [z])
    net.apply("SHAPE", [z], "Shape", dtype="int32", outType=2)


def speech_features(net):
    sound = net.image(400, 2)
    net.apply("AudioSpectrogram", [sound], window_size=64, stride=80, magnitude_squared=False)
    power = net.apply(
        "AudioSpectrogram", [sound], window_size=100, stride=30, magnitude_squared=True
    )
    options = {"lower_frequency_limit": 200.0, "upper_frequency_limit": 7600.5}
    options |= {"filterbank_channel_count": 20, "dct_coefficient_count": 7}
    net.apply("Mfcc", [power, [16000]], **options)
    net.apply("Mfcc", [power, net.fed(22050)], **options)


def mediapipe(net):
    net.kernels = "AUTO"  # only XNNPACK has these
    x = net.image(1, 4, 6, 5)
    for padding, size, shape in [(SAME, 2, (8, 12)), (SAME, 5, (8, 12)), (VALID, 3, (9, 13))]:
        inputs = [x, *net.weights(x, (3, size, size, 5))]
        options = {"struct": [padding + 1, 2, 2], "shape": (1, *shape, 3)}
        net.apply("Convolution2DTransposeBias", inputs, **options)
    ties = net.fed(net.random.integers(1, 4, x.shape), "float32")
    window = [VALID + 1, 3, 2, 3, 2, 0, 0, 0, 0, 0]
    pooled = [net.tensor("float32", (1, 2, 2, 5)) for _ in range(2)]
    net.node("MaxPoolingWithArgmax2D", [ties], pooled, struct=window)
    net.apply("MaxUnpooling2D", pooled, struct=window, shape=x.shape)
    net.apply("BITCAST", pooled[1:], dtype="int32")


def compressed_weights(net):
    def thinned(*shape):
        return np.float32(net.random.standard_normal(shape) * (net.random.random(shape) < 0.2))

    for sparse in [
        net.sparse(thinned(4, 2, 3, 8), range(4), {3}, index_type="Uint8"),
        net.sparse(thinned(6, 8), [1, 0], {0, 1}, index_type="Uint16"),
        net.sparse(thinned(6, 8), range(4), {1}, {0: 2, 1: 4}),
    ]:
        net.apply(
            "ADD",
            [net.image(8), net.inner("DENSIFY", [sparse], net.dtype, shape=sparse.shape)],
            "Add",
        )
    blocks = net.sparse(thinned(5, 16), range(3), {1}, {1: 4})
    net.apply("FULLY_CONNECTED", [net.image(3, 16), blocks, None], "FullyConnected")
    stored = net.random.integers(0, 256, 24, np.uint8)
    for dtype, shape in [("int4", (6, 8)), ("int2", (6, 16)), ("uint8", (6, 4))]:
        table = net.stored_as(stored, dtype, shape, scale=0.25)
        net.apply("EMBEDDING_LOOKUP", [net.fed([5, 0, 2]), table], to={})
    x, scales = net.input(np.dtype("int8"), (1, 9, 9, 16), scale=0.02), [0.003, 0.002]
    sparse = net.sparse(np.int8(thinned(2, 1, 1, 16) * 40), range(4), {3}, scale=scales)
    net.node("DENSIFY", [sparse], [weights := net.tensor("int8", sparse.shape, scales)])
    inputs = [x, weights, net.constant([7, -9], scale=x.scale * scales)]
    net.check("CONV_2D", inputs, [net.tensor("int8", scale=0.01)], "Conv2D", strideH=1, strideW=1)
    scales = net.constant(np.float16(net.random.uniform(0.1, 1, (2, 2))))
    table = net.stored_as(net.random.integers(0, 256, 64, np.uint8), "int4", (2, 64))
    net.graph.tensors[table.index].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(scales.index, -1, 32),
    )
    net.apply("EMBEDDING_LOOKUP", [net.fed([1, 0]), table], to={})
    x = net.input(np.dtype("int8"), (3, 8), scale=0.02)
    weights = net.stored_as(stored, "int4", (6, 8), scale=0.1)
    net.check(
        "FULLY_CONNECTED", [x, weights, None], [net.tensor("int8", scale=0.05)], "FullyConnected"
    )


IN_EVERY_TYPE = [convolutions, products, pools, resizing, arithmetic, activations, conversions,
                 comparisons, movement, indexing, inverted_residuals]  # fmt: skip
IN_FLOAT = [
    segments,
    searches,
    numbers,
    volumes,
    rare_layers,
    spectra,
    speech_features,
    mediapipe,
    compressed_weights,
]
CASES = [
    *itertools.product(IN_EVERY_TYPE, ["float32", "int8", "uint8"]),
    *itertools.product(IN_FLOAT, ["float32"]),
    (wide_activations, "int16"),
]


@pytest.mark.parametrize(("family", "dtype"), CASES)
def test_operators_match_litert(family, dtype, tmp_path):
    net = Network(dtype)
    family(net)
    net.assert_matches_litert(tmp_path)


def random_numbers(net):
    logits = net.fed(np.log([[0.1, 0.6, 0.3]]), "float32")
    for op in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"):
        net.apply(op, [[100, 200]], "Random", to={}, seed=1 << 40, seed2=3)
    net.apply("MULTINOMIAL", [logits, np.array(20000, np.int32)], "Random", dtype="int64", seed=1)


def test_random_numbers_are_distributed_like_litert_s(tmp_path):
    net = Network("float32")
    random_numbers(net)
    path = net.save(tmp_path / "net.tflite")
    with Daemon(path) as daemon:
        outputs = daemon.infer("net", net.given)
    for name, want in Reference(path)(net.given).items():
        got, marks = outputs[name], np.quantile(want, np.linspace(0.02, 0.98, 25))
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert max(abs(np.mean(got <= mark) - np.mean(want <= mark)) for mark in marks) < 0.02


def add_detector(net, by_class, classes_per_box, least_score, **more):
    anchors = net.random.uniform(0.3, 0.6, (120, 4)).astype(np.float32)
    if not net.is_real:
        anchors = net.constant(np.uint8(anchors * 255), scale=1 / 255)
    results = [net.tensor("float32") for _ in range(4)]
    net.node(
        "TFLite_Detection_PostProcess",
        [net.image(1, 120, 4), net.image(1, 120, 6), anchors],
        results,
        **{"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 6.0},
        num_classes=5,
        max_detections=25,
        max_classes_per_detection=classes_per_box,
        detections_per_class=7,
        use_regular_nms=by_class,
        nms_score_threshold=float(least_score),
        nms_iou_threshold=0.3,
        _output_quantized=True,
        **more,
    )
    net.output(*results)


@pytest.mark.parametrize(
    ("dtype", "by_class", "classes_per_box", "least_score"),
    [("float32", False, 1, 0), ("uint8", False, 2, 3.3), ("float32", True, 1, 2.6),
     ("uint8", True, 1, 0)],
)  # fmt: skip
def test_detections_match_litert(dtype, by_class, classes_per_box, least_score, tmp_path):
    net = Network(dtype)
    add_detector(net, by_class, classes_per_box, least_score)
    path = net.save(tmp_path / "net.tflite")
    reference = Reference(path)
    inputs = reference.random_inputs(net.random)
    *wanted, count = reference(inputs).values()
    with Daemon(path) as daemon:
        *outputs, own_count = daemon.infer("net", inputs).values()
    assert own_count == count > 1
    rows = int(count[0]) * classes_per_box  # LiteRT leaves the others unwritten
    for got, want in zip(outputs, wanted, strict=True):
        assert got.shape == want.shape
        assert_close(got[:, :rows], want[:, :rows])
        assert not got[:, rows:].any()

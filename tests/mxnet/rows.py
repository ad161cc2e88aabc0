"""A row is an expression over mxnet.symbol and the inputs. Each weight in it is random."""

INPUTS = {
    "x": (2, 4, 7, 6),
    "y": (2, 4, 7, 6),
    "small": (2, 3, 3, 4),
    "line": (2, 4, 9),
    "cube": (1, 2, 4, 5, 4),
    "m": (3, 4),
    "n": (3, 4),
    "v": (4,),
    "boxes": (2, 40, 6),
}

# Rows may use these too.
SHORTHANDS = {
    "whole": "round(m * 2)",
    "other": "round(n * 2)",
    "positive": "abs(m) + 0.5",
    "integers": "cast(round(m * 9), dtype='int32')",
    "detections": "concat(round(slice_axis(boxes, axis=2, begin=0, end=1)), "
    "slice_axis(boxes, axis=2, begin=1, end=4) / 2, "
    "slice_axis(boxes, axis=2, begin=4, end=6) / 2 + 1, dim=2)",
    "regions": "concat(reshape(arange(-1, 2), shape=(3, 1)), abs(slice_axis(m, axis=1, begin=0, "
    "end=2)) * 2, abs(slice_axis(m, axis=1, begin=2, end=4)) * 2 + 6, dim=1)",
    "ssd_head": "(softmax(reshape(slice_axis(boxes, 1, 0, 16), shape=(0, 4, 24)), axis=1), "
    "flatten(slice_axis(boxes, 1, 16, 32)), contrib.MultiBoxPrior(small, sizes=(0.6, 0.7)))",
}

LAYERS = [
    "Convolution(x, kernel=(3, 2), num_filter=5)",
    "Convolution(x, kernel=(3, 3), num_filter=6, stride=(2, 1), pad=(1, 2), dilate=(1, 2), "
    "num_group=2, no_bias=True)",
    "Convolution(line, kernel=(3,), num_filter=2, pad=(1,))",
    "Convolution(cube, kernel=(2, 3, 1), num_filter=2)",
    "Deconvolution(x, kernel=(3, 2), num_filter=3)",
    "Deconvolution(x, kernel=(3, 3), num_filter=6, stride=(2, 3), pad=(1, 0), adj=(1, 2), "
    "num_group=2, no_bias=False)",
    "Deconvolution(x, kernel=(3, 3), num_filter=2, stride=(2, 2), pad=(9, 9), "
    "target_shape=(12, 11))",
    "FullyConnected(x, num_hidden=5)",
    "FullyConnected(line, num_hidden=5, flatten=False, no_bias=True)",
    "Pooling(x, kernel=(2, 3))",
    "Pooling(x, kernel=(2, 2), global_pool=True, pool_type='avg')",
    "Pooling(line, global_pool=True)",
    "Pooling(x, global_pool=True, pool_type='sum')",
    "Pooling(x, kernel=(3, 3), stride=(2, 2), pooling_convention='full')",
    "Pooling(x, kernel=(2, 2), stride=(2, 3), pad=(1, 1), pooling_convention='full')",
    "Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type='avg')",
    "Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type='avg', "
    "pooling_convention='full')",
    "Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type='avg', "
    "pooling_convention='full', count_include_pad=False)",
    "Pooling(x, kernel=(2, 2), stride=(2, 2), pad=(1, 1), pool_type='avg', "
    "pooling_convention='full')",
    "Pooling(x, kernel=(2, 3), stride=(2, 2), pool_type='sum', pooling_convention='full')",
    "Pooling(line, kernel=(3,), stride=(2,), pool_type='lp', p_value=2)",
    "Pooling(line, kernel=(2,), pool_type='lp', p_value=1)",
    *(
        f"Activation(m * 40, act_type='{kind}')"
        for kind in ["relu", "sigmoid", "tanh", "softrelu", "softsign"]
    ),
    "LeakyReLU(m)",
    "LeakyReLU(x, act_type='prelu')",
    "LeakyReLU(m, var('slope', shape=(1,)), act_type='prelu')",
    *(f"LeakyReLU(m, act_type='{kind}')[0]" for kind in ["elu", "selu", "gelu", "rrelu"]),
    "hard_sigmoid(m * 3)",
    "softsign(m)",
    "Dropout(m, p=0.9)",
]

NORMALIZATION = [
    "BatchNorm(x)",
    "BatchNorm(m, fix_gamma=False, eps=0.3)",
    "BatchNorm(line, fix_gamma=False, axis=-1, use_global_stats=True)",
    "BatchNorm(m, moving_var=var('tiny_var', shape=(4,)))",
    "contrib.SyncBatchNorm(x, key='a', fix_gamma=False)",
    "InstanceNorm(x / 30)",
    "GroupNorm(x / 300, num_groups=2)",
    "LayerNorm(m / 300)",
    "LayerNorm(line, axis=1)",
    "LRN(x * 30, nsize=3)",
    "L2Normalization(line * 1e-6)",
    "L2Normalization(x, mode='channel', eps=0.5)",
    "L2Normalization(x, mode='spatial')",
    "softmax(line)",
    "softmax(line, axis=1, temperature=2.5)",
    "log_softmax(m)",
    "softmin(m)",
    "SoftmaxActivation(line)",
    "SoftmaxActivation(x, mode='channel')",
    "SoftmaxOutput(line)",
    "SoftmaxOutput(x, multi_output=True, use_ignore=True)",
    "SoftmaxOutput(line, preserve_shape=True)",
    "LinearRegressionOutput(m)",
    "MAERegressionOutput(m)",
    "LogisticRegressionOutput(m)",
    "MakeLoss(BlockGrad(identity(m)))",
]

ARITHMETIC = ["add", "sub", "mul", "div", "mod", "maximum", "minimum"]
TESTS = ["equal", "not_equal", "greater", "greater_equal", "lesser", "lesser_equal"]
TESTS += ["logical_and", "logical_or", "logical_xor"]
SCALARS = ["plus", "minus", "rminus", "mul", "div", "rdiv", "mod", "rmod", "power", "rpower"]
UNARY = "abs negative sign floor ceil round trunc fix exp expm1 erf sin cos arctan sinh cosh tanh"
UNARY += " sigmoid relu square logical_not"


def stacked(expressions):
    """One kernel for all, which compiles much sooner."""
    return f"stack({', '.join(expressions)})"


MATH = [
    stacked(f"m {sign} n" for sign in "+-*/%"),
    stacked(["positive ** n", "broadcast_power(positive, v)", "maximum(m, n)", "minimum(m, n)"]),
    stacked(["maximum(m, 0.2)", "minimum(m, 0.2)", "whole % other"]),
    stacked(f"broadcast_{op}(m, v)" for op in ARITHMETIC),
    stacked(f"_internal._{op}_scalar(positive, scalar=1.5)" for op in SCALARS),
    stacked(f"broadcast_{op}(whole, other)" for op in TESTS),
    stacked(f"_internal._{op}(whole, other)" for op in TESTS),
    stacked(f"_internal._{op}_scalar(whole, scalar=1)" for op in TESTS),
    stacked(f"{op}(whole / 2)" for op in UNARY.split()),
    stacked(
        f"{op}(positive)" for op in ["sqrt", "rsqrt", "log", "log1p", "log2", "log10", "reciprocal"]
    ),
    stacked(f"{op}(tanh(m))" for op in ["tan", "arcsin", "arccos"]),
    "clip(m, -0.2, 0.6)",
    "add_n(m, n, m)",
    "where(whole, m, n)",
    "where(slice_axis(round(v), axis=0, begin=0, end=3), m, n)",
    "cast(m * 3, dtype='int64')",
    "integers * 2",
    "integers / 2",
    "integers * 0.5",
    "integers > 0.5",
    "cast(m, dtype='float16')",
]

REDUCTIONS = [
    "sum(m)",
    "sum(x, axis=1, keepdims=True)",
    "mean(x, axis=(0, 2), exclude=True)",
    "prod(m, axis=-1)",
    "max(m, axis=())",
    "min(line, axis=(1, 2))",
    "argmax(whole, axis=1)",
    "argmin(line, axis=-1, keepdims=True)",
    "argmax(m)",
    "norm(m)",
    "norm(line, ord=1, axis=1)",
    "dot(m, v)",
    "dot(v, v)",
    "dot(small, m, transpose_b=True)",
    "dot(line, small, transpose_a=True)",
    "batch_dot(line, line, transpose_a=True)",
    "batch_dot(line, line, transpose_b=True)",
    "sort(m)",
    "argsort(whole, axis=0, is_ascend=False)",
    "topk(m)",
    "topk(line, k=3, ret_typ='both', dtype='int32')",
    "topk(line, k=0, axis=1, ret_typ='value', is_ascend=True)",
]

MOVEMENT = [
    "reshape(x, shape=(0, -1, 3))",
    "reshape(x, shape=(-3, -2))",
    "reshape(x, shape=(0, -4, -1, 2, -3))",
    "reshape(x, shape=(-1, 0), reverse=True)",
    "reshape(x, shape=(-2, 3, -1, -4), reverse=True)",
    "reshape_like(m, transpose(n))",
    "reshape_like(x, swapaxes(y, 1, 2), lhs_begin=1, lhs_end=3, rhs_begin=1, rhs_end=-1)",
    "flatten(x)",
    "expand_dims(m, axis=-1)",
    "squeeze(cube)",
    "squeeze(cube, axis=0)",
    "transpose(x, axes=(0, 2, 3, 1))",
    "depth_to_space(concat(x, y), block_size=2)",
    "space_to_depth(swapaxes(x, 1, 2), block_size=2)",
    "concat(m, n, m, dim=0)",
    "stack(m, n, axis=-1)",
    "tile(m, reps=(2, 1, 3))",
    "tile(line, reps=(2,))",
    "repeat(m, repeats=2)",
    "repeat(m, repeats=2, axis=-2)",
    "flip(line, axis=(0, 2))",
    *(
        f"pad(x, mode='{mode}', pad_width=(0, 0, 0, 0, 1, 2, 3, 0), constant_value=1.5)"
        for mode in ["constant", "edge", "reflect"]
    ),
    "broadcast_to(expand_dims(v, axis=0), shape=(3, 0))",
    "broadcast_axis(cube, axis=0, size=2)",
    "broadcast_like(expand_dims(v, axis=0), m)",
    "broadcast_like(cube, m, lhs_axes=(0,), rhs_axes=(-1,))",
]

INDEXING = [
    "slice(x, begin=(None, 1, -3), end=(1, None, -1))",
    "slice(m, begin=(None, 3), end=(None, 0), step=(-1, -2))",
    "slice_axis(x, axis=-1, begin=-4, end=None)",
    "slice_like(x, small)",
    "slice_like(x, small, axes=(2, -1))",
    "split(x, num_outputs=2)",
    "split(m, num_outputs=3, axis=0, squeeze_axis=True)",
    "split(m, num_outputs=1)",
    "split_v2(x, (1, 5), axis=-2)",
    "split_v2(m, 3, squeeze_axis=True)",
    "take(line, whole * 3, axis=1)",
    "take(m, whole * 3, mode='wrap')",
    "Embedding(abs(whole), input_dim=20, output_dim=3)",
    "pick(m, round(v * 2), axis=0)",
    "pick(m, max(whole * 3, axis=1), mode='wrap', keepdims=True)",
    "gather_nd(x, whole > 0)",
    "one_hot(whole, depth=3, on_value=2, off_value=-1)",
    "zeros_like(m) + ones_like(m) + ones((3, 4)) + zeros((3, 4)) + full((3, 4), 2.5) + m",
    "ones_like(m, dtype='int32')",
    "arange(5)",
    "arange(1, 2.1, 0.25, repeat=2)",
    "contrib.arange_like(m, start=1, step=0.5)",
    "contrib.arange_like(x, axis=-2)",
    "shape_array(x)",
]

IMAGES = [
    "UpSampling(x, scale=3, sample_type='nearest')",
    "UpSampling(x, repeat(repeat(y, 2, 2), 2, 3), scale=2, sample_type='nearest')",
    "UpSampling(x, y, scale=2, sample_type='nearest', multi_input_mode='sum')",
    *(
        f"UpSampling(x, var('up{scale}_weight'), scale={scale}, sample_type='bilinear', "
        "num_filter=4)"
        for scale in [2, 3]
    ),
    "contrib.BilinearResize2D(x, height=12, width=4)",
    "contrib.BilinearResize2D(x, height=1, width=9, align_corners=False)",
    "contrib.BilinearResize2D(x, scale_height=2, scale_width=3, mode='odd_scale')",
    "contrib.BilinearResize2D(x, scale_height=1.5, scale_width=0.7)",
    "contrib.BilinearResize2D(small, x, mode='like')",
    *(
        f"contrib.BilinearResize2D(x, mode='to_{parity}_{way}')"
        for parity in ["even", "odd"]
        for way in ["down", "up"]
    ),
    "contrib.AdaptiveAvgPooling2D(x)",
    "contrib.AdaptiveAvgPooling2D(x, output_size=3)",
    "Crop(x, small)",
    "Crop(x, small, center_crop=True)",
    "Crop(x, h_w=(2, 3), offset=(4, 1))",
]

DETECTION = [
    "contrib.box_nms(detections)",
    "contrib.box_nms(detections, overlap_thresh=0.2, valid_thresh=-0.1, topk=15, id_index=0, "
    "background_id=0)",
    "contrib.box_nms(detections, overlap_thresh=0.3, id_index=0, force_suppress=True, "
    "in_format='center')",
    "contrib.box_nms(reshape(detections, shape=(-3, 0)), out_format='center')",
    "contrib.box_decode(expand_dims(m, 0), expand_dims(n, 0), std0=0.1, std1=0.2, std2=0.3)",
    "contrib.box_decode(stack(m, n), expand_dims(n, 0), clip=0.5, format='corner')",
    "contrib.ROIAlign(x, abs(regions), pooled_size=(2, 3), spatial_scale=0.5)",
    "contrib.ROIAlign(x, abs(regions), pooled_size=(2, 2), spatial_scale=0.6, sample_ratio=2, "
    "aligned=True)",
    "ROIPooling(x, regions, pooled_size=(2, 2), spatial_scale=0.5)",
    "contrib.MultiBoxPrior(x, sizes=(0.2, 0.5), ratios=(2, 1, 0.3))",
    "contrib.MultiBoxPrior(small, steps=(0.2, 0.3), offsets=(0, 1), clip=True)",
    "contrib.MultiBoxDetection(*ssd_head, threshold=0.3, nms_topk=9, nms_threshold=0.3)",
    "contrib.MultiBoxDetection(*ssd_head, force_suppress=True, clip=False, threshold=0.3, "
    "variances=(0.1, 0.2, 0.3, 0.4))",
    "contrib.MultiBoxDetection(*ssd_head, threshold=0.4, nms_threshold=0)",
]

ROWS = LAYERS + NORMALIZATION + MATH + REDUCTIONS + MOVEMENT + INDEXING + IMAGES + DETECTION
# These have no general program.
NEED_SIZES = ["squeeze(cube)", "contrib.BilinearResize2D(x, scale_height=1.5, scale_width=0.7)"]

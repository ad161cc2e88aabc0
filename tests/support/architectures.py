"""Three well-known networks at their full size, with random weights, so that no download is needed.

Each function writes an ONNX file and returns inputs for it.
"""

from functools import partial

import numpy as np

from tests.support.models import random_tensor, save_model


class Builder:
    def __init__(self):
        self.lines, self.weights = [], {}

    def constant(self, value):
        name = f"w{len(self.weights)}"
        self.weights[name] = value
        return name

    def random(self, *shape, scale):
        return self.constant(random_tensor(*shape, seed=len(self.weights)) * np.float32(scale))

    def node(self, operator, *inputs):
        name = f"t{len(self.lines)}"
        self.lines.append(f"{name} = {operator}({', '.join(inputs)})")
        return name

    def conv(self, x, inputs, outputs, size=1, stride=1, groups=1):
        depth = inputs // groups
        weights = self.random(outputs, depth, size, size, scale=(1.5 / depth) ** 0.5 / size)
        attributes = f"strides = {[stride] * 2}, pads = {[size // 2] * 4}, group = {groups}"
        return self.node(f"Conv<{attributes}>", x, weights, self.random(outputs, scale=0.1))

    def linear(self, x, inputs, outputs):
        product = self.node("MatMul", x, self.random(inputs, outputs, scale=inputs**-0.5))
        return self.node("Add", product, self.random(outputs, scale=0.1))

    def save(self, path, signature, result):
        body = "\n".join([*self.lines, f"y = Identity({result})"])
        save_model(path, f"net {signature} {{ {body} }}", **self.weights)

    def save_classifier(self, path, x, channels):
        x = self.linear(self.node("Flatten", self.node("GlobalAveragePool", x)), channels, 1000)
        self.save(path, "(float[1, 3, 224, 224] x) => (float[1, 1000] y)", x)
        return {"x": random_tensor(1, 3, 224, 224)}


def resnet18(path, widths=(64, 64, 128, 128, 256, 256, 512, 512)):
    net, channels = Builder(), 64
    x = net.node("Relu", net.conv("x", 3, channels, 7, 2))
    x = net.node("MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>", x)
    for width in widths:
        stride = width // channels
        y = net.conv(net.node("Relu", net.conv(x, channels, width, 3, stride)), width, width, 3)
        shortcut = x if stride == 1 else net.conv(x, channels, width, 1, stride)
        x, channels = net.node("Relu", net.node("Add", y, shortcut)), width
    return net.save_classifier(path, x, channels)


def mobilenet_v2(path, stages=None):
    net, channels = Builder(), 32
    limits = [net.constant(np.float32(limit)) for limit in (0, 6)]
    x = net.node("Clip", net.conv("x", 3, channels, 3, 2), *limits)
    whole = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for width, repeats, first_stride in stages or whole:
        for stride in [first_stride, *[1] * (repeats - 1)]:
            wide = channels if width == 16 else 6 * channels
            y = x if wide == channels else net.node("Clip", net.conv(x, channels, wide), *limits)
            y = net.node("Clip", net.conv(y, wide, wide, 3, stride, wide), *limits)
            y = net.conv(y, wide, width)
            x, channels = net.node("Add", x, y) if channels == width else y, width
    return net.save_classifier(path, net.node("Clip", net.conv(x, channels, 1280), *limits), 1280)


def minilm(path, tokens=32, words=2000):
    net, width = Builder(), 384

    def normalized(x, y):
        scales = [net.random(width, scale=1) for _ in range(2)]
        return net.node("LayerNormalization", net.node("Add", x, y), *scales)

    def times(x, number):
        return net.node("Mul", x, net.constant(np.float32(number)))

    def heads(x, order):
        x = net.node("Reshape", net.linear(x, width, width), net.constant([1, tokens, 12, 32]))
        return net.node(f"Transpose<perm = {order}>", x)

    one = net.constant(np.float32(1))
    penalty = times(net.node("Sub", one, net.node("Cast<to = 1>", "mask")), -1e9)
    x = net.node("Gather", net.random(words, width, scale=1), "ids")
    x = normalized(x, net.random(tokens, width, scale=1))
    for _ in range(6):
        scores = net.node("MatMul", heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1]))
        scores = net.node("Softmax", net.node("Add", times(scores, 32**-0.5), penalty))
        y = net.node("MatMul", scores, heads(x, [0, 2, 1, 3]))
        y = net.node("Transpose<perm = [0, 2, 1, 3]>", y)
        y = net.node("Reshape", y, net.constant([1, tokens, width]))
        x = normalized(x, net.linear(y, width, width))
        y = net.linear(x, width, 4 * width)
        y = net.node(
            "Mul", times(y, 0.5), net.node("Add", net.node("Erf", times(y, 0.5**0.5)), one)
        )
        x = normalized(x, net.linear(y, 4 * width, width))
    ports = f"(int64[1, {tokens}] ids, int64[1, {tokens}] mask) => (float[1, {tokens}, {width}] y)"
    net.save(path, ports, x)
    ids = np.random.default_rng(0).integers(0, words, (1, tokens))
    return {"ids": ids, "mask": (np.arange(tokens) < tokens - 5).astype(np.int64)[None]}


ARCHITECTURES = {write.__name__: write for write in (resnet18, mobilenet_v2, minilm)}
# Each kind of block, with fewer kernels to compile.
SHORTENED = {
    "short_resnet": partial(resnet18, widths=[64, 128]),
    "short_mobilenet": partial(mobilenet_v2, stages=[(16, 1, 2), (32, 1, 2), (160, 2, 2)]),
}

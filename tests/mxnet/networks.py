"""Networks as their authors build them, for the oracle."""

from mxnet import symbol as sym
from mxnet.gluon.model_zoo import vision


def unit(x, filters, side=3, stride=1, groups=1, activates=True):
    x = sym.Convolution(
        x,
        num_filter=filters,
        kernel=(side, side),
        stride=(stride, stride),
        pad=(side // 2, side // 2),
        num_group=groups,
    )
    x = sym.BatchNorm(x, fix_gamma=False, eps=2e-5, momentum=0.9)
    return sym.Activation(x, act_type="relu") if activates else x


def face_head(x):
    context = unit(x, 4)
    x = sym.concat(unit(x, 8, activates=False), unit(context, 8, activates=False))
    x = sym.Activation(x, act_type="relu")
    scores, boxes, landmarks = (sym.Convolution(x, num_filter=n, kernel=(1, 1)) for n in (4, 8, 20))
    scores = sym.SoftmaxActivation(sym.Reshape(scores, shape=(0, 2, -1, 0)), mode="channel")
    return [sym.Reshape(scores, shape=(0, 4, -1, 0)), boxes, landmarks]


def retinaface():
    """A pyramid whose upsampled level is cropped to the next, and a head on each."""
    fine = unit(unit(sym.var("data"), 8, stride=2), 16, 1)
    coarse = unit(unit(fine, 16, stride=2, groups=16), 16, 1)
    above = sym.UpSampling(coarse, scale=2, sample_type="nearest", workspace=512)
    return sym.Group(face_head(coarse) + face_head(unit(fine + sym.Crop(above, fine), 16)))


def arcface():
    """It normalises its pixels itself, and ends in a BatchNorm of rank 2 with a fixed gamma."""
    x = (sym.identity(sym.var("data")) - 127.5) * 0.0078125
    x = sym.LeakyReLU(unit(x, 8, activates=False), act_type="prelu")
    y = sym.LeakyReLU(unit(sym.BatchNorm(x, fix_gamma=False), 8, activates=False), act_type="prelu")
    x = unit(y, 16, stride=2, activates=False) + unit(x, 16, 1, stride=2, activates=False)
    weights = sym.sqrt(sym.sum(x * x, axis=1, keepdims=True))
    weights = sym.broadcast_div(weights, sym.mean(weights, axis=(1, 2, 3), keepdims=True))
    x = sym.Dropout(x * sym.tile(weights, reps=(1, 16, 1, 1)), p=0.4)
    return sym.BatchNorm(sym.FullyConnected(x, num_hidden=32), fix_gamma=True, eps=2e-5)


# A maker of a block or a symbol, and the input's shape.
NETWORKS = {
    "resnet_v1": (
        lambda: vision.ResNetV1(vision.BasicBlockV1, [1, 1], [8, 8, 16], classes=10),
        (2, 3, 32, 32),
    ),
    "resnet_v2": (
        lambda: vision.ResNetV2(vision.BottleneckV2, [1, 1], [8, 16, 32], classes=10),
        (1, 3, 32, 32),
    ),
    "mobilenet_v1": (lambda: vision.MobileNet(0.25, classes=10), (1, 3, 32, 32)),
    "mobilenet_v2": (lambda: vision.MobileNetV2(0.25, classes=10), (1, 3, 32, 32)),
    "squeezenet": (lambda: vision.SqueezeNet("1.1", classes=10), (1, 3, 224, 224)),
    "densenet": (lambda: vision.DenseNet(8, 4, [2, 1], classes=10), (1, 3, 56, 56)),
    "retinaface": (retinaface, (1, 3, 26, 22)),
    "arcface": (arcface, (2, 3, 12, 12)),
}


def find(name):
    """Any other name is of Gluon's zoo."""
    side = 299 if name == "inceptionv3" else 224
    return NETWORKS.get(name, (lambda: vision.get_model(name), (1, 3, side, side)))

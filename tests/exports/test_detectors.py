"""torchvision's detectors, whose sizes come from the picture and from what is found in it."""

import functools

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.models import detection
from torchvision.models.detection import anchor_utils, ssd, ssdlite
from torchvision.ops import MultiScaleRoIAlign, feature_pyramid_network

from tests.support.daemon import Daemon
from tests.support.free_shapes import check_requests

CLASSES, CHANNELS = 4, 16
pytestmark = pytest.mark.filterwarnings("ignore")


class Backbone(nn.Module):
    """Two maps of features. It has no biases, so nothing stands out in a blank picture."""

    out_channels = CHANNELS

    def __init__(self):
        super().__init__()

        def halve(inputs):
            conv = nn.Conv2d(inputs, CHANNELS, 3, 2, 1, bias=False)
            nn.init.kaiming_normal_(conv.weight)
            return nn.Sequential(conv, nn.ReLU())

        self.fine, self.coarse = nn.Sequential(halve(3), halve(CHANNELS)), halve(CHANNELS)

    def forward(self, x):
        fine = self.fine(x)
        return {"0": fine, "1": self.coarse(fine)}


def single_shot(lite):
    boxes = anchor_utils.DefaultBoxGenerator([[2], [2]])
    layout = [CHANNELS] * 2, boxes.num_anchors_per_location(), CLASSES
    head = ssdlite.SSDLiteHead(*layout, nn.BatchNorm2d) if lite else ssd.SSDHead(*layout)
    for weights in head.classification_head.parameters():
        if weights.dim() > 1:
            nn.init.xavier_normal_(weights, gain=2 if lite else 1)
    options = {"score_thresh": 0.5, "topk_candidates": 40, "detections_per_img": 25}
    return ssd.SSD(Backbone(), boxes, (48, 48), CLASSES, head=head, **options)


def faster_rcnn():
    pyramid = feature_pyramid_network.FeaturePyramidNetwork([CHANNELS] * 2, CHANNELS)
    backbone = nn.Sequential(Backbone(), pyramid)
    backbone.out_channels = CHANNELS
    model = detection.FasterRCNN(
        backbone,
        CLASSES,
        min_size=96,
        max_size=160,
        rpn_anchor_generator=anchor_utils.AnchorGenerator(((16,), (64,)), ((0.5, 1, 2),) * 2),
        rpn_pre_nms_top_n_test=100,
        rpn_post_nms_top_n_test=40,
        box_roi_pool=MultiScaleRoIAlign(["0", "1"], 3, 2, canonical_scale=32, canonical_level=3),
        box_score_thresh=0.4,
        box_detections_per_img=25,
    )
    # Scores that lie far apart keep their order, however sums are rounded.
    nn.init.normal_(model.rpn.head.cls_logits.weight, std=0.5)
    nn.init.normal_(model.roi_heads.box_predictor.cls_score.weight, std=0.5)
    return model


DETECTORS = {
    "ssd": functools.partial(single_shot, lite=False),
    "ssdlite": functools.partial(single_shot, lite=True),
    "faster_rcnn": faster_rcnn,
}


def picture(height, width):
    return np.random.default_rng(height).random((3, height, width), np.float32)


def export(name, path):
    torch.manual_seed(0)
    torch.onnx.export(
        DETECTORS[name]().eval(),
        ([torch.from_numpy(picture(64, 80))],),
        path,
        input_names=["x"],
        dynamic_axes={"x": {1: "height", 2: "width"}},
        opset_version=17,
        dynamo=False,
    )
    return path


@pytest.mark.parametrize("name", DETECTORS)
def test_one_program_serves_every_picture(tmp_path, name):
    path = export(name, tmp_path / "m.onnx")
    mean = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
    pictures = [picture(64, 80), picture(101, 57), picture(40, 150), mean + 0 * picture(50, 50)]
    with Daemon(path) as daemon:
        answers = check_requests(daemon, "m", path, [{"x": x} for x in pictures], atol=1e-3)
    *counts, in_blank = (len(next(iter(answer.values()))) for answer in answers)
    assert len(counts) == 3 and all(counts) and not in_blank

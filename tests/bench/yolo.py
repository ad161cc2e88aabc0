"""Exports a network with the layers of YOLOv8n, and random weights, for pictures of 320 by 320.

Usage: python -m tests.bench.yolo SAMPLE.npy MODEL.onnx
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

from tests.bench.export import write_traced

CLASSES, BINS, STRIDES = 80, 16, (8, 16, 32)
CANDIDATES = 60  # that score above 0.5 in the sample, as in a busy street


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs, momentum=1.0), nn.SiLU())


class Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int = 1, adds: bool = False) -> None:
        super().__init__()
        half, self.adds = outputs // 2, adds
        self.first, self.last = conv(inputs, outputs, 1), conv((2 + depth) * half, outputs, 1)
        self.pairs = nn.ModuleList(
            nn.Sequential(conv(half, half), conv(half, half)) for _ in range(depth)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.first(x)
        parts = list(x.split(int(x.shape[1]) // 2, 1))
        for pair in self.pairs:
            parts.append(parts[-1] + pair(parts[-1]) if self.adds else pair(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Pyramid(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.last = conv(256, 128, 1), conv(512, 256, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(nn.functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.last(torch.cat(parts, 1))


def halving(inputs: int, depth: int) -> nn.Module:
    return nn.Sequential(conv(inputs, 2 * inputs, 3, 2), Stage(2 * inputs, 2 * inputs, depth, True))


def heads(outputs: int) -> nn.ModuleList:
    return nn.ModuleList(
        nn.Sequential(conv(n, outputs), conv(outputs, outputs), nn.Conv2d(outputs, outputs, 1))
        for n in (64, 128, 256)
    )


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv(3, 16, 3, 2), halving(16, 1), halving(32, 2))
        self.middle, self.coarse = halving(64, 2), nn.Sequential(halving(128, 1), Pyramid())
        self.upwards = nn.ModuleList([Stage(384, 128), Stage(192, 64)])
        self.halves = nn.ModuleList([conv(64, 64, 3, 2), conv(128, 128, 3, 2)])
        self.downwards = nn.ModuleList([Stage(192, 128), Stage(384, 256)])
        self.box_heads, self.class_heads = heads(4 * BINS), heads(CLASSES)
        self.expectation = nn.Conv2d(BINS, 1, 1, bias=False)
        self.expectation.weight.data = torch.arange(float(BINS)).view(1, BINS, 1, 1)
        cells = [
            (x + 0.5, y + 0.5, s) for s in STRIDES for y in range(320 // s) for x in range(320 // s)
        ]
        self.centres, self.strides = torch.tensor(cells).T[None].split(2, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        def doubled(features: torch.Tensor) -> torch.Tensor:
            return nn.functional.interpolate(features, scale_factor=2.0)

        fine = self.fine(x)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.upwards[0](torch.cat([doubled(coarse), middle], 1))
        fine = self.upwards[1](torch.cat([doubled(middle), fine], 1))
        middle = self.downwards[0](torch.cat([self.halves[0](fine), middle], 1))
        coarse = self.downwards[1](torch.cat([self.halves[1](middle), coarse], 1))
        bins, logits = (
            torch.cat(
                [h(m).flatten(2) for h, m in zip(each, [fine, middle, coarse], strict=True)], 2
            )
            for each in (self.box_heads, self.class_heads)
        )
        reach = self.expectation(bins.view(1, 4, BINS, -1).transpose(2, 1).softmax(1))
        before, after = reach.view(1, 4, -1).split(2, 1)
        boxes = torch.cat([self.centres + (after - before) / 2, before + after], 1) * self.strides
        return torch.cat([boxes, logits.sigmoid()], 1)


def main(sample_path: str, path: str) -> None:
    torch.manual_seed(0)
    model, sample = Detector(), torch.from_numpy(np.load(sample_path))
    with torch.no_grad():
        model.train()(sample)
        threshold = (
            model.eval()(sample)[0, 4:].amax(0).topk(CANDIDATES + 1).values[-2:].mean().logit()
        )
        for head in model.class_heads:
            head[-1].bias.sub_(threshold).mul_(4)
            head[-1].weight.mul_(4)
    write_traced(model, tuple(sample.shape), Path(path))


if __name__ == "__main__":
    main(*sys.argv[1:])

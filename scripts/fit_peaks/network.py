"""The U-Net, and its export."""

from itertools import pairwise
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from tomato_seg.methods.peaks.contrast import CHANNELS

# At 1/2 to 1/32 of the resolution: the channels, and the residual layers on the way down. Coarse levels cost little.
WIDTHS, DEPTHS = (16, 32, 48, 64, 96), (0, 1, 2, 2, 2)
LEAK = 0.1  # With a plain ReLU, most units of the coarse levels die early.
HINTED = 2  # The level that is told the polarity.


class Residual(nn.Conv2d):
    """Its shortcut is part of the kernel, so that it runs as one plain convolution."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, 3, padding=1)
        self.register_buffer("shortcut", nn.init.dirac_(torch.empty_like(self.weight)), persistent=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return functional.leaky_relu_(
            functional.conv2d(features, self.weight + self.shortcut, self.bias, padding=1), LEAK
        )


class Network(nn.Module):
    """From `network_input` and a polarity (1 for bright objects, -1 for dark, 0 if unknown) to logits.

    These are the foreground's and the height's, at each level from the finest. There each has four channels at half the
    resolution, one for each pixel of a 2x2 square. The coarser ones serve only to train the coarse levels.
    """

    def __init__(self) -> None:
        super().__init__()
        first = nn.Conv2d(CHANNELS, WIDTHS[0], 4, stride=2, padding=1)
        self.shrink = nn.ModuleList([first, *(nn.Conv2d(*pair, 3, stride=2, padding=1) for pair in pairwise(WIDTHS))])
        self.down = nn.ModuleList(
            nn.Sequential(*(Residual(width) for _ in range(depth))) for width, depth in zip(WIDTHS, DEPTHS, strict=True)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(wide, narrow, 1) for narrow, wide in pairwise(WIDTHS))
        self.up = nn.ModuleList(Residual(width) for width in WIDTHS[:-1])
        self.heads = nn.ModuleList(nn.Conv2d(width, 2 if level else 8, 1) for level, width in enumerate(WIDTHS[:-1]))
        self.hint = nn.Parameter(0.3 * torch.randn(WIDTHS[HINTED]))
        for layer in self.shrink:
            nn.init.kaiming_normal_(layer.weight)

    def forward(self, features: torch.Tensor, polarity: torch.Tensor) -> list[torch.Tensor]:
        skips, logits = [], []
        for level, (shrink, down) in enumerate(zip(self.shrink, self.down, strict=True)):
            features = functional.leaky_relu_(shrink(features), LEAK)
            if level == HINTED:
                features = features + polarity.view(-1, 1, 1, 1) * self.hint.view(1, -1, 1, 1)
            features = down(features)
            skips.append(features)
        for narrow, up, head, skip in reversed(list(zip(self.narrow, self.up, self.heads, skips, strict=False))):
            features = up(functional.interpolate(narrow(features), scale_factor=2, mode="bilinear").add_(skip))
            logits.insert(0, head(features))
        return logits


class Finest(nn.Module):
    """What ships: the finest output, from 0 to 1."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, planes: torch.Tensor, polarity: torch.Tensor) -> torch.Tensor:
        return self.network(planes, polarity)[0].sigmoid()


def export(network: Network, path: Path) -> None:
    free = {0: "planes", 2: "height", 3: "width"}
    torch.onnx.export(
        Finest(network),
        (torch.zeros(1, CHANNELS, 64, 64), torch.zeros(1)),
        path,
        input_names=["planes", "polarity"],
        output_names=["maps"],
        dynamic_axes={"planes": free, "polarity": {0: "planes"}},
        opset_version=17,
        dynamo=False,
    )

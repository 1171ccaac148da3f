"""Fit the network of `method="peaks"` on labelled nuclei and generated scenes, and write it as ONNX.

The folder holds KIND_NAME.png and KIND_NAME.labels.png, where KIND is fluo, stained or brightfield. It needs PyTorch
and onnx, and runs on one thread. A run that was stopped goes on from its checkpoint.
"""

import argparse
import time
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import torch
from torch.nn import functional

from scripts.fit_peaks.batches import LARGE, SMALL, Batches, Crops, Kinds
from scripts.fit_peaks.hard import crisp, foci, glands, marked, outshone
from scripts.fit_peaks.labelled import Scene, load
from scripts.fit_peaks.network import Network, export
from scripts.fit_peaks.optimizer import Muon

ROUND, VIEWS = 300, 3  # Each round of batches is shown this many times, turned, since making them is slow too.
HEIGHT_WEIGHT, SLOPE_WEIGHT, COARSE_WEIGHT = 3, 3, 0.15


class Stage(NamedTuple):
    steps: int
    scenes: int
    rate: float
    hard: Kinds
    crops: Crops = SMALL


STAGES = (
    Stage(54_000, 5000, 0.004, ()),
    Stage(21_600, 2400, 0.002, (glands, glands, foci, outshone)),
    Stage(10_800, 1800, 0.001, (glands, foci, outshone, crisp, crisp, marked)),
    Stage(8100, 1500, 0.0007, (glands, foci, outshone, crisp, crisp, marked), LARGE),
)


def loss(logits: list[torch.Tensor], targets: torch.Tensor) -> torch.Tensor:
    """Return the cross-entropy at every level, plus the error of the height's slopes, since each bump may split."""
    fine, squares = logits[0].contiguous(), functional.pixel_unshuffle(targets, 2).unflatten(1, (3, 4))
    errors, weights = fine[:, 4:].sigmoid() - squares[:, 1], squares[:, 2]
    slopes = (errors.diff(dim=2).abs() * weights[:, :, 1:]).mean() + (errors.diff().abs() * weights[..., 1:]).mean()
    total, coarse = cross_entropy(fine.unflatten(1, (2, 4)), squares) + SLOPE_WEIGHT * slopes, squares.mean(dim=2)
    for level in logits[1:]:
        coarse = functional.avg_pool2d(coarse, 2)
        total = total + COARSE_WEIGHT * cross_entropy(level, coarse)
    return total


def cross_entropy(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    weights = torch.stack([targets[:, 2], HEIGHT_WEIGHT * targets[:, 2]], 1)
    return functional.binary_cross_entropy_with_logits(logits, targets[:, :2], weights)


def fit(network: Network, stage: Stage, labelled: list[Scene], seed: int, checkpoint: Path, bfloat16: bool) -> None:
    steps, rate, kernels, others = stage.steps, stage.rate, [], []
    for name, value in network.named_parameters():
        (kernels if value.ndim == 4 and not name.startswith("heads") else others).append(value)
    optimizers = [Muon(kernels, rate, decay=0.04), torch.optim.Adam(others, rate / 4, (0.9, 0.99), fused=True)]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / 100, 1, (1 - step / steps) / 0.8))
        for optimizer in optimizers
    ]
    parts = [network, *optimizers, *schedules]
    if checkpoint.exists():
        for part, state in zip(parts, torch.load(checkpoint), strict=True):
            part.load_state_dict(state)
    if schedules[0].last_epoch >= steps:
        return

    batches = Batches(labelled, stage.scenes, seed, stage.hard, stage.crops)
    batch, total = lru_cache(ROUND)(batches.__getitem__), 0.0
    for step in range(schedules[0].last_epoch, steps):
        rounds, view = divmod(step // ROUND, VIEWS)
        planes, polarity, targets = map(torch.from_numpy, batch(rounds * ROUND + step % ROUND))
        planes, targets = (values.rot90(view, (2, 3)) for values in (planes, targets))
        with torch.autocast("cpu", enabled=bfloat16):
            logits = network(planes.contiguous(memory_format=torch.channels_last), polarity)
        error = loss([level.float() for level in logits], targets)
        network.zero_grad()
        error.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2, error_if_nonfinite=True, foreach=True)
        for part in parts[1:]:
            part.step()
        total += error.item()
        if (step + 1) % (ROUND * VIEWS) == 0:
            print(f"step {step + 1}: loss {total / ROUND / VIEWS:.4f}, {time.process_time() / 60:.1f} min", flush=True)
            torch.save([part.state_dict() for part in parts], checkpoint)
            total = 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path, help="the ONNX file; the checkpoints go beside it")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--float32", action="store_true", help="for a CPU without bfloat16")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(arguments.seed)
    labelled, network = load(arguments.folder), Network().to(memory_format=torch.channels_last)
    for number, stage in enumerate(STAGES):
        checkpoint = arguments.output.with_suffix(f".{number}.pt")
        fit(network, stage, labelled, arguments.seed + number, checkpoint, not arguments.float32)
    export(network, arguments.output)


if __name__ == "__main__":
    main()

"""Fit the network of `method="peaks"` on labelled nuclei and generated scenes, and write it as ONNX.

The folder holds KIND_NAME.png and KIND_NAME.labels.png, where KIND is fluo, stained or brightfield. It needs PyTorch
and onnx, and runs on one thread. A run that was stopped goes on from its checkpoint.
"""

import argparse
import time
from functools import lru_cache
from pathlib import Path

import cv2
import torch
from torch.nn import functional

from scripts.fit_peaks.batches import Batches, generate
from scripts.fit_peaks.labelled import load
from scripts.fit_peaks.network import Network, export
from scripts.fit_peaks.optimizer import Muon

ROUND, VIEWS = 300, 3  # Each round of batches is shown this many times, turned, since making them is slow too.
HEIGHT_WEIGHT, SLOPE_WEIGHT, COARSE_WEIGHT = 3, 3, 0.15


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


def fit(batches: Batches, steps: int, rate: float, checkpoint: Path, bfloat16: bool) -> Network:
    network = Network().to(memory_format=torch.channels_last)
    kernels, others = [], []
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
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2, foreach=True)
        for part in parts[1:]:
            part.step()
        total += error.item()
        if (step + 1) % (ROUND * VIEWS) == 0:
            print(f"step {step + 1}: loss {total / ROUND / VIEWS:.4f}, {time.process_time() / 60:.1f} min", flush=True)
            torch.save([part.state_dict() for part in parts], checkpoint)
            total = 0.0
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path, help="the ONNX file; the checkpoint goes beside it")
    parser.add_argument("--steps", type=int, default=54_000)
    parser.add_argument("--scenes", type=int, default=5000)
    parser.add_argument("--rate", type=float, default=0.004)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--float32", action="store_true", help="for a CPU without bfloat16")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(arguments.seed)
    labelled = load(arguments.folder)
    batches = Batches(labelled, generate(labelled, arguments.scenes, arguments.seed), arguments.seed)
    checkpoint = arguments.output.with_suffix(".pt")
    export(fit(batches, arguments.steps, arguments.rate, checkpoint, not arguments.float32), arguments.output)


if __name__ == "__main__":
    main()

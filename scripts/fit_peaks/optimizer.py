"""Muon (Jordan and others, 2024), which steps along the orthogonal factor of a layer's gradient."""

from collections.abc import Iterable

import torch


class Muon(torch.optim.Optimizer):
    """For convolutions in float32. PyTorch's own takes only matrices, and works in bfloat16, which many CPUs lack."""

    def __init__(self, kernels: Iterable[torch.Tensor], lr: float, decay: float, momentum: float = 0.95) -> None:
        super().__init__(kernels, {"lr": lr, "decay": decay, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            for kernel in group["params"]:
                mean = self.state[kernel].setdefault("mean", torch.zeros_like(kernel))
                mean.lerp_(kernel.grad, 1 - group["momentum"])
                ahead = kernel.grad.lerp(mean, group["momentum"]).permute(0, 2, 3, 1)
                change = orthogonal(ahead.flatten(1)).view(ahead.shape).permute(0, 3, 1, 2)
                kernel.mul_(1 - group["lr"] * group["decay"]).sub_(change, alpha=group["lr"])


def orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """Return a wide matrix with its singular values brought near 1, by Newton-Schulz steps on its small Gram matrix."""
    matrix = matrix / (matrix.norm() + 1e-12)
    gram, identity = matrix @ matrix.T, torch.eye(len(matrix))
    product = identity
    for _ in range(5):
        factor = torch.addmm(3.4445 * identity - 4.775 * gram, gram, gram, alpha=2.0315)
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrix

"""The Muon optimiser (Jordan et al., 2024): momentum, with each update orthogonalised.

torch.optim.Muon computes in bfloat16, which is very slow on a CPU without instructions for it.
"""

import torch
from torch import Tensor

MOMENTUM, WEIGHT_DECAY = 0.9, 0.1
UPDATE_RMS = 0.2  # typical of AdamW, so that both can share a learning rate
NEWTON_SCHULZ_COEFFICIENTS, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Move all singular values close to 1."""
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: list[Tensor], lr: float) -> None:
        super().__init__(matrices, {"lr": lr})

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - MOMENTUM)
            update = orthogonalize_matrix(matrix.grad.lerp(momentum, MOMENTUM))
            update *= UPDATE_RMS * max(matrix.shape) ** 0.5
            matrix -= group["lr"] * (update + WEIGHT_DECAY * matrix)

"""Train the edit detector from labels on whole pairs, by multiple-instance learning.

A pair's score is that of its most suspicious points, where a point is one band of one cell. Each
round scores every point, and then trains on the highest of each pair.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from omnipulse.verification.residuals import RESIDUAL

HIDDEN_SIZES = (64, 32)
ROUND_COUNT, EPOCHS_PER_ROUND, BATCH_SIZE = 8, 6, 128
TOP_POINTS, RANDOM_POINTS = 12, 4
LEARNING_RATE, WEIGHT_DECAY, FEATURE_NOISE = 5e-3, 0.05, 0.28
COPY_WEIGHT = 3  # Some edits are weaker than the coding noise, and must not dominate the loss.


class LabelledPair(NamedTuple):
    """The features of a pair, as float16 of shape (n_points, n_features)."""

    features: Tensor
    is_edit: bool


def train_network(pairs: list[LabelledPair]) -> list[Tensor]:
    """Return the weights of each layer, whose last column is the bias."""
    torch.manual_seed(0)
    sample = torch.cat([pair.features[::97] for pair in pairs]).float()
    mean, std = sample.mean(0), sample.std(0)
    layers = [nn.Linear(*sizes) for sizes in pairwise((len(mean), *HIDDEN_SIZES, 1))]
    optimizer = torch.optim.AdamW(
        nn.ModuleList(layers).parameters(), weight_decay=WEIGHT_DECAY, fused=True
    )
    step_count = ROUND_COUNT * EPOCHS_PER_ROUND * math.ceil(len(pairs) / BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, step_count)
    labels = torch.tensor([pair.is_edit for pair in pairs]).float()

    def export_layers() -> list[Tensor]:
        """Fold the standardisation into the first layer."""
        weights = [layers[0].weight / std, *(layer.weight for layer in layers[1:])]
        biases = [layers[0].bias - weights[0] @ mean, *(layer.bias for layer in layers[1:])]
        return [torch.column_stack(each) for each in zip(weights, biases, strict=True)]

    for round_index in range(ROUND_COUNT):
        with torch.no_grad():
            weights = export_layers()
            points = torch.stack([_select_points(p.features, weights, round_index) for p in pairs])
        for _ in range(EPOCHS_PER_ROUND):
            for batch in torch.randperm(len(pairs)).split(BATCH_SIZE):
                # Noise that a pair's points share keeps the network from memorising recordings.
                inputs = points[batch] + FEATURE_NOISE * std * torch.randn(len(batch), 1, len(std))
                scores = score_points(inputs, export_layers()).logsumexp(-1)
                loss = nn.functional.binary_cross_entropy_with_logits(
                    scores, labels[batch], COPY_WEIGHT ** (1 - labels[batch])
                )
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                schedule.step()
    return [layer.detach() for layer in export_layers()]


def score_points(values: Tensor, layers: list[Tensor]) -> Tensor:
    """Apply the network along the last axis."""
    for index, layer in enumerate(layers):
        values = nn.functional.linear(
            values.relu() if index else values, layer[:, :-1], layer[:, -1]
        )
    return values[..., 0]


def _select_points(features: Tensor, layers: list[Tensor], round_index: int) -> Tensor:
    """Select the points with the highest scores, or at first the largest residuals, and others."""
    scores = score_points(features.float(), layers) if round_index else features[:, RESIDUAL]
    top = scores.topk(min(TOP_POINTS, len(scores))).indices
    others = torch.randint(len(scores), (TOP_POINTS + RANDOM_POINTS - len(top),))
    return features[torch.cat([top, others])]

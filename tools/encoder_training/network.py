"""The network of omnipulse/similarity/encoder.py, batched and differentiable."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

HIDDEN_DIM, EXPANDED_DIM, KERNEL_SIZE = 192, 256, 5
WHITENING_RIDGE = 0.0012  # as a fraction of the total variance
FEATURE_NOISE = 0.07  # in standard deviations; added to all points of an example alike


class Encoder(nn.Module):
    """The network. It standardises its input with the statistics of `sample_inputs`."""

    def __init__(self, sample_inputs: Tensor, point_dim: int, dilations: list[int]) -> None:
        super().__init__()
        audible = sample_inputs[sample_inputs[..., -1] > 0.1][:, :-2].float()
        self.feature_mean, self.feature_std = audible.mean(0), audible.std(0) + 0.05
        self.dilations = dilations
        self.input = nn.Linear(len(self.feature_mean), HIDDEN_DIM)
        impulse = torch.eye(KERNEL_SIZE)[KERNEL_SIZE // 2, :, None]
        self.kernels = nn.ParameterList(
            0.7 * impulse + 0.3 * torch.randn(KERNEL_SIZE, HIDDEN_DIM) for _ in dilations
        )
        self.expansions = nn.ModuleList(nn.Linear(HIDDEN_DIM, EXPANDED_DIM) for _ in dilations)
        self.projections = nn.ModuleList(nn.Linear(EXPANDED_DIM, HIDDEN_DIM) for _ in dilations)
        self.output = nn.Linear(HIDDEN_DIM, point_dim + 1)
        self.centre, self.whitening = torch.zeros(point_dim), torch.eye(point_dim)

    def forward(self, inputs: Tensor, stride: int = 1) -> tuple[Tensor, Tensor]:
        """Map the output of `FeatureExtractor` to predictions of the teacher, and their weights.

        Every dilation is even, so a `stride` of 2 gives every second point at half the cost.
        """
        inputs = inputs[:, torch.randint(stride, ()).item() :: stride].float()
        features, gates, weights = inputs.split([len(self.feature_mean), 1, 1], 2)
        features = (features - self.feature_mean) / self.feature_std
        if self.training:
            features += FEATURE_NOISE * torch.randn_like(features[:, :1])
        hidden = self.input(features).relu()
        blocks = self.dilations, self.kernels, self.expansions, self.projections
        for dilation, kernel, expansion, projection in zip(*blocks, strict=True):
            spacing = dilation // stride
            padded = functional.pad(gates * hidden, (0, 0, *[KERNEL_SIZE // 2 * spacing] * 2))
            convolved = sum(
                taps * padded.narrow(1, index * spacing, hidden.shape[1])
                for index, taps in enumerate(kernel)
            )
            hidden = hidden + projection(expansion(convolved).relu())
        predictions, logits = self.output(hidden).tensor_split([-1], 2)
        weights = (weights * (2 * logits).sigmoid() + 1e-9).squeeze(2)
        return predictions, weights / weights.sum(1, True)

    def compute_points(self, predictions: Tensor) -> Tensor:
        """Whiten and normalise. Otherwise a few coarse contrasts would dominate the distance."""
        return functional.rms_norm((predictions - self.centre) @ self.whitening, self.centre.shape)

    def fit_whitening(self, mean_predictions: Tensor) -> None:
        """Fit to the scenes' means (n, dim). ZCA whitening does not rotate between updates."""
        variances, axes = torch.linalg.eigh(mean_predictions.T.cov())
        self.centre = mean_predictions.mean(0)
        self.whitening = axes * (variances + WHITENING_RIDGE * variances.sum()).rsqrt() @ axes.T

    def export_parameters(self) -> dict[str, np.ndarray]:
        """Return float16 arrays for inference, with standardisation and whitening folded in."""
        arrays = dict(self.state_dict())
        weight = arrays["input.weight"] = arrays["input.weight"] / self.feature_std
        arrays["input.bias"] = arrays["input.bias"] - (weight * self.feature_mean).sum(1)
        whitening = torch.block_diag(self.whitening, torch.eye(1))
        arrays["output.weight"] = whitening @ arrays["output.weight"]
        centre = functional.pad(self.centre, (0, 1))
        arrays["output.bias"] = whitening @ (arrays["output.bias"] - centre)
        return {
            name: (array.T if name.endswith(".weight") else array).contiguous().half().cpu().numpy()
            for name, array in arrays.items()
        }

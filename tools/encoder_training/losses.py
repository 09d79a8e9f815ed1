"""Training losses, and the differentiable sliced Wasserstein embedding that most of them use."""

import torch
from torch import Tensor
from torch.nn import functional

N_QUANTILES = 8
DISTANCE_OFFSET = 0.01  # added to squared distances before their logarithm
MASKED_LOGIT = -1e4


def embed_clouds(points: Tensor, weights: Tensor, directions: Tensor) -> Tensor:
    """Compute quantile means as `SlicedWasserstein.embed` does, scaled for Euclidean distance."""
    values, order = (directions @ points.mT).sort()
    masses = weights[:, None].expand_as(values).gather(2, order)
    ends, areas = masses.cumsum(2), (masses * values).cumsum(2)
    cuts = (torch.arange(1, N_QUANTILES + 1) / N_QUANTILES).repeat(*values.shape[:2], 1)
    indices = torch.searchsorted(ends.detach(), cuts).clamp(max=values.shape[2] - 1)
    excess = values.gather(2, indices) * (ends.gather(2, indices) - cuts)
    means = N_QUANTILES * functional.pad(areas.gather(2, indices) - excess, (1, 0)).diff()
    return means.flatten(1) / means[0].numel() ** 0.5


def compute_squared_distances(a: Tensor, b: Tensor) -> Tensor:
    return (a.square().sum(1)[:, None] + b.square().sum(1) - 2 * a @ b.T).relu()


def compute_log_distances(a: Tensor, b: Tensor) -> Tensor:
    """Losses on these depend on distance ratios only, so each task can have its own scale."""
    return (compute_squared_distances(a, b) + DISTANCE_OFFSET).log()


def compute_distillation_loss(
    logits: Tensor, targets: Tensor, candidates: Tensor, temperature: float
) -> Tensor:
    """Return the KL divergence between the teacher's and the student's neighbour distributions.

    `logits` (n, m) are the student's. `targets` (n, dim) and `candidates` (m, dim) are the
    teacher's unit vectors. A scene is not its own neighbour.
    """
    similarities = targets @ candidates.T
    mask = MASKED_LOGIT * (similarities > 0.999)
    teacher = (similarities / temperature + mask).log_softmax(1)
    student = (logits + mask).log_softmax(1)
    return functional.kl_div(student, teacher, reduction="batchmean", log_target=True)


def compute_neighbour_loss(logits: Tensor, is_match: Tensor, is_mismatch: Tensor) -> Tensor:
    """Return the loss of neighbourhood components analysis, over the rows that have a match."""
    matches = logits.where(is_match, MASKED_LOGIT).logsumexp(1)
    mismatches = logits.where(is_mismatch, MASKED_LOGIT).logsumexp(1)
    return (functional.softplus(mismatches - matches) * is_match.any(1)).mean()


def compute_tone_loss(tones: Tensor, noises: Tensor) -> Tensor:
    """Penalise each sine whose farthest sine is not clearly nearer than its nearest noise."""
    farthest_tone = compute_log_distances(tones, tones).amax(1)
    nearest_noise = compute_log_distances(tones, noises).amin(1)
    return (farthest_tone - nearest_noise + 0.5).relu().mean()

"""Train the soft-bit network. This needs only PyTorch, NumPy and soundfile."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from omnipulse.recognition.binary_fingerprint import MIN_RMS_CONTRAST
from tools.encoder_training.muon import orthogonalize_matrix
from tools.recognition.augmentation import Augmenter
from tools.recognition.networks import (
    Scalogram,
    SoftBitNetwork,
    compute_contrast,
    extract_bit_features,
)

N_EXAMPLES, AUGMENTATION_BATCH_SIZE = 4_000, 4
EDGE_FRAMES = 16  # at each end of an example, where circular filtering wraps around
N_STEPS, BATCH_FRAMES, WARMUP_STEPS = 7_000, 900, 20
CROP_FRAMES = (224, 112, 112, 56, 112, 32)  # Queries last from one second up.
WIDTH, PATCH_BANDS = 32, 4
LAYERS = ((0, 1), (0, 3), (1, 1), (0, 1))  # each convolution's axis and dilation


def generate_examples(corpus: Path) -> tuple[Tensor, Tensor]:
    """Return degraded scalograms, and the clean signals' bits as 1, -1 or 0 where masked."""
    augmenter = Augmenter(corpus, AUGMENTATION_BATCH_SIZE)
    scatter, kept = (
        Scalogram(np.load(corpus / "arrays.npz")["filters"]),
        slice(EDGE_FRAMES, -EDGE_FRAMES),
    )
    inputs, targets = [], []
    for _ in range(N_EXAMPLES // AUGMENTATION_BATCH_SIZE):
        clean, recorded = augmenter.sample_pair()
        contrast = compute_contrast(scatter(clean))[2][:, kept]
        is_informative = contrast.square().mean(2, keepdim=True) > MIN_RMS_CONTRAST**2
        inputs.append(scatter(recorded)[:, kept].contiguous())
        targets.append((contrast.sign() * is_informative).to(torch.int8))
    return torch.cat(inputs), torch.cat(targets)


def fit_network(inputs: Tensor, targets: Tensor) -> SoftBitNetwork:
    """Minimise the cross-entropy of the clean bits, with more weight on the harder examples."""
    network = SoftBitNetwork(WIDTH, PATCH_BANDS, LAYERS)
    parameters = dict(network.named_parameters())
    momenta = {
        name: torch.zeros_like(p) for name, p in parameters.items() if name.endswith("weight")
    }
    adam = torch.optim.AdamW([p for name, p in parameters.items() if name not in momenta])
    for step in range(N_STEPS):
        rate = min(1, (step + 1) / WARMUP_STEPS, 1.3 * (1 - step / N_STEPS))
        n_frames = CROP_FRAMES[step % len(CROP_FRAMES)]
        start = int(torch.randint(inputs.shape[1] - n_frames + 1, ()))
        crop = (
            torch.randint(len(inputs), (BATCH_FRAMES // n_frames,)),
            slice(start, start + n_frames),
        )
        logits, bits = network(extract_bit_features(inputs[crop])), targets[crop].float()
        confidence = logits.detach().tanh().square().mean((1, 2), keepdim=True)
        losses = functional.softplus(-2 * logits * bits) * bits.abs()
        network.zero_grad()
        (losses / (confidence + 0.02).sqrt()).mean().backward()
        adam.param_groups[0]["lr"] = 0.004 * rate
        adam.step()
        for name, momentum in momenta.items():
            weight = parameters[name]
            direction = weight.grad.lerp(momentum.lerp_(weight.grad, 0.06), 0.94)
            update = orthogonalize_matrix(direction.flatten(1)).view_as(weight)
            weight.data -= rate * (0.01 * update + 0.0003 * weight.data)
        if step % 500 == 0:
            print(f"soft bits: step {step} of {N_STEPS}", flush=True)
    return network


def train_soft_bits(work: Path, seed: int) -> None:
    """Write soft_bits.npz to `work`, and the estimated and clean bits to examples.npz."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(seed)
    inputs, targets = generate_examples(work / "corpus")
    network = fit_network(inputs, targets).requires_grad_(False)
    arrays = {name: array.numpy() for name, array in network.export_weights().items()}
    np.savez(work / "soft_bits.npz", **arrays)
    soft_bits = torch.cat([network(extract_bit_features(x)).tanh().half() for x in inputs.split(4)])
    np.savez(work / "examples.npz", soft_bits=soft_bits, bits=targets, torch=torch.__version__)

"""The training loop."""

import argparse
import json
from collections import defaultdict, deque
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from . import losses
from .augmentation import LONG_EXAMPLE_SAMPLES, Augmenter
from .corpus import Corpus
from .examples import LABELLED_TASKS, LabelledPool, ScenePool, TargetSpace, TonePool
from .features import FeatureExtractor
from .muon import Muon
from .network import Encoder
from .teacher import Yamnet

SCENE_POOL_SIZE, TONE_POOL_SIZE = 64_000, 400
SCENE_BATCH_SIZE, TONE_BATCH_SIZE, ANCHOR_COUNT = 256, 16, 3_000
LEARNING_RATE, WARMUP_STEPS, DECAY_FRACTION = 4e-3, 10, 0.4
BATCH_TEMPERATURE, ANCHOR_TEMPERATURE = 0.1, 0.07
WHITENING_PERIOD_STEPS, WHITENING_HISTORY_STEPS = 10, 20
VALIDATION_SCALE, VALIDATION_STEPS = 0.025, 20
VALIDATION_TASKS = ("words", "utterances")
# The weight of each loss, and the number of steps between its batches.
LOSS_SCHEDULE = {
    "sliced_distillation": (0.3, 1),
    "mean_distillation": (0.5, 1),
    "scene_regression": (2.0, 1),
    "patch_regression": (2.0, 1),
    "words": (0.2, 2),
    "syllables": (0.06, 4),
    "utterances": (0.08, 4),
    "notes": (0.06, 4),
    "drums": (0.05, 4),
    "tones": (0.4, 4),
}


class Examples:
    """The pools of every task. `scale` multiplies their sizes."""

    def __init__(
        self,
        corpus: Corpus,
        extractor: FeatureExtractor,
        teacher: Yamnet,
        *,
        scale: float,
        validation: bool,
    ) -> None:
        augmenter = Augmenter(corpus, LONG_EXAMPLE_SAMPLES, validation=validation)
        self.scenes = ScenePool(augmenter, extractor, teacher, round(scale * SCENE_POOL_SIZE))
        self.tones = TonePool(augmenter, extractor, TONE_POOL_SIZE)
        self.labelled = {
            name: LabelledPool(corpus, extractor, task, scale=scale, validation=validation)
            for name, task in LABELLED_TASKS.items()
            if name in VALIDATION_TASKS or not validation
        }


class Objective(nn.Module):
    """The losses of `encoder` on `examples`, and the inverse temperatures that they learn."""

    def __init__(
        self, encoder: Encoder, examples: Examples, space: TargetSpace, directions: Tensor
    ) -> None:
        super().__init__()
        self.encoder, self.space, self.directions = encoder, space, directions
        self.log_sharpness = nn.ParameterDict(
            {name: torch.tensor(1.5) for name in ("scenes", *LABELLED_TASKS)}
        )
        self.set_examples(examples)

    def set_examples(self, examples: Examples) -> None:
        self.examples, self.recent_means = examples, deque(maxlen=WHITENING_HISTORY_STEPS)
        self.targets = self.space.project_embeddings(examples.scenes.embeddings)
        self.whitened_targets = functional.normalize(functional.normalize(self.targets, dim=0))
        self.patch_targets = self.space.project_embeddings(examples.scenes.patch_embeddings)

    def forward(self, step: int) -> dict[str, Tensor]:
        """Draw a batch for each task that is due at `step`, and return the losses by name."""
        due = {name for name, (_, period) in LOSS_SCHEDULE.items() if step % period == 0}
        result = self._compute_scene_losses()
        for name, pool in self.examples.labelled.items():
            if name in due:
                inputs, *masks = pool.draw_batch()
                embeddings = self._embed_outputs(*self.encoder(inputs))
                log_distances = losses.compute_log_distances(embeddings, embeddings)
                logits = -self.log_sharpness[name].exp() * log_distances
                result[name] = losses.compute_neighbour_loss(logits, *masks)
        if "tones" in due:
            outputs = self.encoder(self.examples.tones.draw_batch(TONE_BATCH_SIZE), stride=2)
            result["tones"] = losses.compute_tone_loss(*self._embed_outputs(*outputs).chunk(2))
        return result

    def _embed_outputs(self, predictions: Tensor, weights: Tensor) -> Tensor:
        points = self.encoder.compute_points(predictions)
        return losses.embed_clouds(points, weights, self.directions)

    def _compute_scene_losses(self) -> dict[str, Tensor]:
        """Match the teacher's neighbours through SW, and its vectors with the mean prediction."""
        pool, pool_size = self.examples.scenes, len(self.targets)
        scenes = pool.probabilities.multinomial(min(SCENE_BATCH_SIZE, pool_size))
        predictions, weights = self.encoder(pool.inputs[scenes], stride=2)
        embeddings = self._embed_outputs(predictions, weights)
        distances = losses.compute_squared_distances(embeddings, embeddings)
        self.recent_means.append((weights[:, None] @ predictions)[:, 0].detach())

        targets, patch_weights = self.targets[scenes], pool.patch_weights[scenes]
        # Anchors need no forward pass, so there can be enough to include near neighbours.
        anchors = self.targets[pool.probabilities.multinomial(min(ANCHOR_COUNT, pool_size))]
        weighted = weights[..., None] * functional.normalize(predictions, dim=2)
        patch_sums = weighted.unflatten(1, (patch_weights.shape[1], -1)).sum(2)
        means = functional.normalize(patch_sums.sum(1))
        patch_means = functional.normalize(patch_sums, dim=2, eps=1e-5)
        patch_similarities = (patch_means * self.patch_targets[scenes]).sum(2)
        return {
            "sliced_distillation": losses.compute_distillation_loss(
                -self.log_sharpness["scenes"].exp() * distances,
                self.whitened_targets[scenes],
                self.whitened_targets[scenes],
                BATCH_TEMPERATURE,
            ),
            "mean_distillation": losses.compute_distillation_loss(
                means @ anchors.T / ANCHOR_TEMPERATURE, targets, anchors, ANCHOR_TEMPERATURE
            ),
            "scene_regression": 1 - (means * targets).sum(1).mean(),
            "patch_regression": 1 - (patch_weights * patch_similarities).sum(1).mean(),
        }


def optimize_objective(objective: Objective, n_steps: int) -> None:
    """Train with Muon for the hidden matrices and AdamW for the other parameters."""
    encoder = objective.encoder
    layers = encoder.input, *encoder.expansions, *encoder.projections
    matrices = [layer.weight for layer in layers]
    others = [p for p in objective.parameters() if all(p is not matrix for matrix in matrices)]
    optimizers = Muon(matrices, LEARNING_RATE), torch.optim.AdamW(others, LEARNING_RATE)
    for step in range(n_steps):
        task_losses = objective(step)
        objective.zero_grad()
        sum(LOSS_SCHEDULE[name][0] * loss for name, loss in task_losses.items()).backward()
        factor = min((step + 1) / WARMUP_STEPS, 1, (1 - step / n_steps) / DECAY_FRACTION)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = factor * LEARNING_RATE
            optimizer.step()
        if (step + 1) % WHITENING_PERIOD_STEPS == 0:
            encoder.fit_whitening(torch.cat(list(objective.recent_means)))
        if step % 200 == 0:
            summary = {name: round(loss.item(), 2) for name, loss in task_losses.items()}
            print(f"step {step}: {summary}", flush=True)


@torch.no_grad()
def compute_mean_losses(objective: Objective, examples: Examples) -> dict[str, float]:
    """Return each loss on `examples`, averaged over `VALIDATION_STEPS`."""
    objective.eval().set_examples(examples)
    history = defaultdict(list)
    for step in range(VALIDATION_STEPS):
        for name, loss in objective(step).items():
            history[name].append(loss.item())
    return {name: round(sum(values) / len(values), 3) for name, values in history.items()}


def add_training_options(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `train_encoder`."""
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=4_000)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the example counts")


def train_encoder(args: argparse.Namespace) -> None:
    """Write encoder.npz and its provenance record encoder.json to the work directory."""
    directory, has_gpu = args.work_directory, torch.cuda.is_available()
    torch.set_default_device("cuda" if has_gpu else "cpu")
    torch.set_flush_denormal(True)
    corpus, teacher = Corpus(directory / "corpus"), Yamnet(directory / "yamnet.tflite")
    extractor = FeatureExtractor(directory / "constants.npz")
    cache_path = directory / f"examples-{args.seed}-{args.scale}.pt"
    if not cache_path.exists():
        torch.manual_seed(args.seed)
        examples = Examples(corpus, extractor, teacher, scale=args.scale, validation=False)
        torch.save(examples, directory / "examples.tmp")
        (directory / "examples.tmp").rename(cache_path)
    training = torch.load(cache_path, weights_only=False)
    torch.manual_seed(args.seed)
    directions, dilations = extractor.constants["directions"], extractor.constants["dilations"]
    dim = directions.shape[1]
    encoder = Encoder(training.scenes.inputs[:2_000], dim, dilations.tolist())
    space = TargetSpace(teacher, training.scenes.embeddings, dim)
    objective = Objective(encoder, training, space, directions)
    optimize_objective(objective, args.steps)
    np.savez_compressed(directory / "encoder.npz", **encoder.export_parameters())

    scale = min(args.scale, VALIDATION_SCALE)
    validation = Examples(corpus, extractor, teacher, scale=scale, validation=True)
    kinds, counts = np.unique(corpus.kinds, return_counts=True)
    record = {
        "command": "python -m tools.train_encoder",
        **{name: getattr(args, name) for name in ("seed", "steps", "scale")},
        "clips": dict(zip(kinds.tolist(), counts.tolist(), strict=True)),
        "validation_losses": compute_mean_losses(objective, validation),
        "device": torch.cuda.get_device_name() if has_gpu else "CPU",
        "training_versions": {name: version(name) for name in ("torch", "numpy", "scipy")},
        **json.loads((directory / "preparation.json").read_text()),
    }
    (directory / "encoder.json").write_text(json.dumps(record, indent=2) + "\n")

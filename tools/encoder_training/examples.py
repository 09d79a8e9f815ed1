"""Pools of precomputed examples for each training task, and batches drawn from them."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .augmentation import (
    LONG_EXAMPLE_SAMPLES,
    MARGIN_SAMPLES,
    SAMPLE_RATE_HZ,
    SHORT_EXAMPLE_SAMPLES,
    Augmenter,
    draw_bernoulli,
    draw_log_uniform,
)
from .corpus import Corpus
from .features import FeatureExtractor
from .teacher import Yamnet

CHUNK_SIZE = 512 if torch.cuda.is_available() else 8  # examples generated at once
DEGRADED_FRACTION = 3 / 8
MAX_LABELLED_POINTS = 22  # The rest of a note or a drum hit has little weight.
CLASS_BALANCE_EXPONENT = 0.5  # 0 keeps the frequencies of the teacher's classes; 1 equalises them
WHITENING_EXPONENT = 0.25  # 0.5 would give the targets' principal components equal variance


class LabelledTask(NamedTuple):
    kind: str  # of the corpus's clips
    examples_per_label: int  # in the pool
    batch_labels: int
    batch_examples_per_label: int
    pitch_octaves: float  # standard deviation of the speed changes
    is_cross_group: bool = True  # whether matches must come from different speakers or libraries

    @property
    def is_speech(self) -> bool:
        return self.kind in ("speech", "words")


LABELLED_TASKS = {
    "words": LabelledTask("words", 24, 32, 3, 0.12),
    "syllables": LabelledTask("speech", 32, 16, 3, 0.15),
    "utterances": LabelledTask("speech", 3, 32, 2, 0.2, is_cross_group=False),
    "notes": LabelledTask("notes", 100, 12, 4, 0.12),
    "drums": LabelledTask("drums", 220, 9, 4, 0.15),
}


class TargetSpace:
    """Partly whitened principal components of the teacher's embeddings and class logits."""

    def __init__(self, teacher: Yamnet, embeddings: Tensor, dim: int) -> None:
        self.teacher, probabilities = teacher, compute_balanced_probabilities(teacher, embeddings)
        self.means = [probabilities @ part for part in self._split_outputs(embeddings)]
        vectors = self._join_outputs(embeddings)
        variances, axes = torch.linalg.eigh(vectors.T @ vectors)
        self.projection = axes[:, -dim:] * variances[-dim:] ** -WHITENING_EXPONENT

    def project_embeddings(self, embeddings: Tensor) -> Tensor:
        """Convert (..., 1024) to unit vectors (..., dim)."""
        return functional.normalize(self._join_outputs(embeddings) @ self.projection, dim=-1)

    def _split_outputs(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        return embeddings.sqrt(), self.teacher.compute_logits(embeddings)

    def _join_outputs(self, embeddings: Tensor) -> Tensor:
        parts = zip(self._split_outputs(embeddings), self.means, strict=True)
        return torch.cat([functional.normalize(part - mean, dim=-1) for part, mean in parts], -1)


def compute_balanced_probabilities(teacher: Yamnet, embeddings: Tensor) -> Tensor:
    """Return sampling probabilities that favour scenes whose most likely class is rare."""
    classes = teacher.compute_logits(embeddings).argmax(1)
    weights = (classes.bincount()[classes] + len(classes) / 500) ** -CLASS_BALANCE_EXPONENT
    return weights / weights.sum()


class ScenePool:
    """Random scenes, some of them degraded, and the teacher's embeddings of the clean scenes."""

    def __init__(
        self, augmenter: Augmenter, extractor: FeatureExtractor, teacher: Yamnet, size: int
    ) -> None:
        chunks, n_degraded = [], round(DEGRADED_FRACTION * CHUNK_SIZE)
        for _ in range(0, size, CHUNK_SIZE):
            audio = augmenter.draw_scenes(CHUNK_SIZE)
            patches = teacher.extract_patches(0.7 * audio / (audio.abs().amax(1, True) + 1e-20))
            weights = functional.normalize(patches.square().mean((2, 3)) ** 0.25 + 1e-9, p=1)
            audio[:n_degraded] = augmenter.degrade_audio(
                audio[:n_degraded], narrowband_probability=0.2
            )
            inputs = extractor(extractor.compute_scalogram(audio)).half()
            chunks.append((inputs, teacher.embed_patches(patches), weights))
        self.inputs, self.patch_embeddings, self.patch_weights = map(
            torch.cat, zip(*chunks, strict=True)
        )
        self.embeddings = (self.patch_weights[:, None] @ self.patch_embeddings)[:, 0]
        self.probabilities = compute_balanced_probabilities(teacher, self.embeddings)


class LabelledPool:
    """Equally many augmented examples of each label of one task."""

    def __init__(
        self,
        corpus: Corpus,
        extractor: FeatureExtractor,
        task: LabelledTask,
        *,
        scale: float,
        validation: bool,
    ) -> None:
        self.task = task
        n_samples = SHORT_EXAMPLE_SAMPLES if task.is_speech else LONG_EXAMPLE_SAMPLES
        augmenter = Augmenter(corpus, n_samples, validation=validation)
        clips_by_label = defaultdict(list)
        for clip in corpus.select_clips(task.kind, validation=validation):
            clips_by_label[corpus.labels[clip]].append(clip)
        n_examples = max(task.batch_examples_per_label, round(scale * task.examples_per_label))
        clips = torch.stack(
            [
                torch.tensor(members)[torch.randint(len(members), (n_examples,))]
                for members in clips_by_label.values()
                if (len(set(corpus.groups[members])) > 1) == task.is_cross_group
            ]
        )
        self.groups = torch.tensor(np.unique(corpus.groups, return_inverse=True)[1])[clips]
        chunks = clips.flatten().split(CHUNK_SIZE)
        inputs = [extractor(self._draw_scalograms(augmenter, extractor, c)).half() for c in chunks]
        self.inputs = torch.cat(inputs).unflatten(0, clips.shape)

    def _draw_scalograms(
        self, augmenter: Augmenter, extractor: FeatureExtractor, clips: Tensor
    ) -> Tensor:
        """Augment `clips`, then change their tempo without changing their pitch."""
        task, n = self.task, len(clips)
        audio = augmenter.draw_variants(
            clips, pitch_octaves=task.pitch_octaves, percussive=task.kind == "drums"
        )
        degraded = augmenter.degrade_audio(
            audio, narrowband_probability=0.6 if task.is_speech else 0.05
        )
        scalograms = extractor.compute_scalogram(degraded.where(draw_bernoulli(n, 0.8), audio))
        n_steps = scalograms.shape[1]
        positions = torch.arange(n_steps) * draw_log_uniform(n, 0.7, 1.5)
        interpolation = (1 - (positions[..., None] - torch.arange(n_steps)).abs()).relu()
        return interpolation @ scalograms

    def draw_batch(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return inputs, and masks (n, n) of the matching and of the non-matching pairs."""
        task, (n_labels, n_examples) = self.task, self.groups.shape
        # Consecutive labels share a speaker, so that the voice does not identify an utterance.
        window = n_labels if task.is_cross_group else min(n_labels, 4 * task.batch_labels)
        labels = torch.randperm(window)[: task.batch_labels] + torch.randint(n_labels, ())
        labels = (labels % n_labels).repeat_interleave(task.batch_examples_per_label)
        examples = torch.randint(n_examples, labels.shape)
        sources = self.groups[labels, examples] if task.is_cross_group else examples
        is_same_label = labels[:, None] == labels
        is_match = is_same_label & (sources[:, None] != sources)
        return self.inputs[labels, examples, :MAX_LABELLED_POINTS], is_match, ~is_same_label


class TonePool:
    """Sines and noises, from 0.1 s to stationary."""

    def __init__(self, augmenter: Augmenter, extractor: FeatureExtractor, size: int) -> None:
        inputs = []
        for audio in (augmenter.draw_tones(size), augmenter.draw_noises(size)):
            ends = MARGIN_SAMPLES + draw_log_uniform(size, 0.1, 10) * SAMPLE_RATE_HZ
            features = extractor(extractor.compute_scalogram(audio * (augmenter.positions < ends)))
            # A sound longer than the example is represented by the points far from its ends.
            is_interior = torch.linspace(-1, 1, features.shape[1]).abs() < 1 / 3
            features[..., -1] *= is_interior | (ends < augmenter.n_samples)
            inputs.append(features.half())
        self.inputs = torch.stack(inputs)

    def draw_batch(self, size: int) -> Tensor:
        """Return `size` sines, then `size` noises."""
        return self.inputs[:, torch.randint(self.inputs.shape[1], (size,))].flatten(0, 1)

"""Train the encoder of the ``learned`` cloud, and install its weights and provenance record.

    python -m tools.train_encoder PACKAGES AMBIENCE ROOMS YAMNET WORK_DIRECTORY

It needs the `training` extra, the programs espeak-ng, flite, fluidsynth and timidity. It uses
a GPU if there is one. docs/sounds-like.md describes the data and the method.
"""

import argparse
import hashlib
import json
import shutil
from importlib.metadata import version
from pathlib import Path

import numpy as np

from datasets.encoder_corpus import build_corpus
from omnipulse.scattering import joint
from omnipulse.scattering.filter_bank import SIGMA0, FilterBank
from omnipulse.settings import Settings
from omnipulse.similarity import encoder
from omnipulse.similarity.clouds import build_metric
from omnipulse.similarity.high_band import N_OCTAVES
from tools.encoder_training.augmentation import LONG_EXAMPLE_SAMPLES
from tools.encoder_training.training import add_training_options, train_encoder

WAVELET_SUPPORT_SIGMAS = 3.3


def export_constants(path: Path) -> None:
    """Save the filters and constants that training needs to reproduce the encoder's front end."""
    scattering, extractor = encoder.SCATTERING, encoder.get_feature_extractor()
    n_frames, first_bins, wavelets = LONG_EXAMPLE_SAMPLES // scattering.T, [], {}
    bank = FilterBank(scattering.J, scattering.Q, scattering.T, order=1)
    for band, morlet in enumerate(bank.first_order):
        low, high = LONG_EXAMPLE_SAMPLES * np.array(morlet.get_support(WAVELET_SUPPORT_SIGMAS))
        n_bins = n_frames << max(0, int(np.ceil(np.log2((high - low) / n_frames))))
        first_bins.append(round((low + high - n_bins) / 2))
        frequencies = (first_bins[-1] + np.arange(n_bins)) / LONG_EXAMPLE_SAMPLES
        wavelets[f"wavelet.{band}"] = morlet.evaluate_response(frequencies).astype(np.float32)
    lowpass = np.exp(-0.5 * (np.fft.rfftfreq(n_frames) / SIGMA0) ** 2) / scattering.T
    directions = build_metric(encoder.POINT_DIM + N_OCTAVES, Settings()).directions
    np.savez(
        path,
        **wavelets,
        **vars(extractor.joint),
        first_bins=first_bins,
        n_samples=LONG_EXAMPLE_SAMPLES,
        lowpass=lowpass.astype(np.float32),
        preemphasis=extractor.preemphasis,
        band_weights=extractor.band_weights,
        level_window=extractor.level_window,
        smoothing_and_slope=extractor.smoothing_and_slope,
        averaging_taps=joint.AVERAGING_TAPS,
        modulus_stride=joint.MODULUS_STRIDE_FRAMES,
        step_frames=encoder.STEP_FRAMES,
        hop_steps=encoder.HOP_STEPS,
        band_floor=encoder.BAND_FLOOR,
        joint_floor=encoder.JOINT_FLOOR,
        gate_loudness=encoder.GATE_LOUDNESS,
        loudness_exponent=encoder.LOUDNESS_EXPONENT,
        dilations=encoder.DILATIONS_HOPS,
        directions=directions[:, : encoder.POINT_DIM].astype(np.float32),
    )


def prepare_training(args: argparse.Namespace) -> None:
    """Write everything that `train_encoder` reads to the work directory."""
    directory = args.work_directory
    build_corpus(args.packages, args.ambience, args.rooms, directory / "corpus")
    export_constants(directory / "constants.npz")
    shutil.copyfile(args.yamnet, directory / "yamnet.tflite")
    record = {
        "teacher_sha256": hashlib.sha256(args.yamnet.read_bytes()).hexdigest(),
        "preparation_versions": {name: version(name) for name in ("av", "kymatio", "soxr")},
    }
    (directory / "preparation.json").write_text(json.dumps(record))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("packages", type=Path, help="extracted Debian packages; filled as needed")
    parser.add_argument("ambience", type=Path, help="recordings of places, weather and traffic")
    parser.add_argument("rooms", type=Path, help="room impulse responses")
    parser.add_argument("yamnet", type=Path, help="yamnet_spectra_in.tflite")
    add_training_options(parser)
    parser.add_argument("--prepare-only", action="store_true", help="to train on another machine")
    args = parser.parse_args()
    prepare_training(args)
    if not args.prepare_only:
        train_encoder(args)
        for name in ("encoder.npz", "encoder.json"):
            shutil.copyfile(args.work_directory / name, encoder.WEIGHTS_PATH.with_name(name))


if __name__ == "__main__":
    main()

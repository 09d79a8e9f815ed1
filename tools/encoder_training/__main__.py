"""Train in a work directory that ``tools.train_encoder --prepare-only`` has filled."""

import argparse

from .training import add_training_options, train_encoder

parser = argparse.ArgumentParser(description=__doc__)
add_training_options(parser)
train_encoder(parser.parse_args())

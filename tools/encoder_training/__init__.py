"""The PyTorch stage of tools/train_encoder.py.

It reads only the prepared work directory and does not import OmniPulse, so it can run on a GPU
machine with an older Python: ``python -m tools.encoder_training WORK_DIRECTORY``.
"""

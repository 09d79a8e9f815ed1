"""Compare two audio files sample by sample, to decide whether one makes the other redundant."""

"""Point clouds of any kind, and the sliced Wasserstein distance between them."""

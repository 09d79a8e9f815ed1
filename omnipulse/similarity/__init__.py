"""Sound similarity: from scattering coefficients to point clouds, embeddings and rankings."""

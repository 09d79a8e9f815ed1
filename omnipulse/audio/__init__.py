"""Audio input: file discovery, decoding, downmixing and resampling."""

"""From samples to wavelet scattering coefficients."""

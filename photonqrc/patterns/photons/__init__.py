"""Single photons in a lossy interferometer."""

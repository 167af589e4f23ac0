"""Probabilities of whole patterns and post-selected means, and the numerics of single photons."""

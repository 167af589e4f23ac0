"""Sweeps: an experiment with lists in it, as a set of runs and one table."""

"""Frozen descriptions of devices, experiments, circuits and runs."""

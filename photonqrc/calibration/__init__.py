"""Probing a chip, fitting its twin, and checking shots against that twin."""

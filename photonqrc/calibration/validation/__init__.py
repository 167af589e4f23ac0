"""Tests of a run's shots against its twin."""

"""The sets of features that a readout or a capacity can take of the same shots."""

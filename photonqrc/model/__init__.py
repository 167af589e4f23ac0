"""The model of a chip, and the encodings that turn inputs into its circuits."""

"""Run Gaussian boson samplers as reservoir computers."""

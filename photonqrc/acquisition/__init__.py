"""The one loop that drives any device into a stored run."""

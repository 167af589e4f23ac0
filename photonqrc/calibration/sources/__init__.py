"""Each source by itself, fitted with no model of the mesh."""

"""One function for each plot, `draw_*(axes, result)`, which the report and `plot` both call."""

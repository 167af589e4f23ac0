"""Pure numerics on arrays: states, exact moments and samplers."""

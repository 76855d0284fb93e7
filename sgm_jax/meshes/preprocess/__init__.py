"""A mesh made fit to match: repaired, coarsened and sampled."""

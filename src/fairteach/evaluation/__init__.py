"""Numbers only: scores, claims and the frontier, from stored predictions."""

"""The flip test: would a decision change, had the person been in another group? No torch."""

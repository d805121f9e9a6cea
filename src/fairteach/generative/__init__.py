"""The lecture's examples and theorems, on distributions whose divergences are exact."""

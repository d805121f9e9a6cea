"""Fairness measures and their uncertainty. Nothing here imports torch."""

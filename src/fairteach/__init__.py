"""Generative Fairness Teaching."""

"""The lecture: training for equalized generative treatment, and its examples."""

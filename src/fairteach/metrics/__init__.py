"""Fairness criteria, the rates that they compare, their uncertainty, and the classifier audit."""

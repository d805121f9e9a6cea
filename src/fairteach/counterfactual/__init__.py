"""The counterfactual generator of §4.2-4.3, and the measures of its quality."""

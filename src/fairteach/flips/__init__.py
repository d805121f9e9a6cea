"""The flip test, and the sequential generator that makes its counterfactuals."""

"""The generator, its counterfactuals and their quality."""

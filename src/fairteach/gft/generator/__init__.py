"""The paper's generator of counterfactuals, for tables and for images."""

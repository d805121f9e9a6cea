"""The tuned mix: a search for the weights of each row's versions."""

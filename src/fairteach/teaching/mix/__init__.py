"""`gft_tuned`: our search for weights by label and group."""

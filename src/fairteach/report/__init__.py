"""Tables, verdicts and figures, computed from stored predictions."""

"""From stored predictions to scores, claims and the frontier."""

"""Fair models: the goal, direct teaching, the stored model, the estimator and the evidence."""

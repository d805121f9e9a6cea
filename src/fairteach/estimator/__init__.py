"""`GFTClassifier`, its fit, and the stored model."""

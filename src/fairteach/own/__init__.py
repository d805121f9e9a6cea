"""A user's own table: `GFTClassifier`, `fairteach teach` and `fairteach predict`."""

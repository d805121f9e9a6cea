"""Pretrained models that turn inputs into numbers, and where their weights come from."""

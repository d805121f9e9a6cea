"""Pretrained models that turn images and texts into numbers, and where their weights come from.

`embedder` and `weights` import in a bare install. `models` imports torch, and is imported
only once the extra `pretrained` is known to be there.
"""

"""Pretrained models that turn images and texts into numbers, and where their weights come from.

`embedder` and `weights` import in a bare install. `image_models` and `text_models` import torch,
and are imported only once the extra `pretrained` is known to be there.
"""

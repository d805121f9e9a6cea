"""A folder of images as the table that `teach` and `predict` work on."""

import pandas as pd

from fairteach.data.images.image_set import ImageSet
from fairteach.embeddings.embedder import Embedder


def embedded(images: ImageSet, embedder: Embedder) -> pd.DataFrame:
    """A row for each image, and a column for each number of its embedding."""
    vectors = embedder.images(images).astype(float)
    return pd.DataFrame(vectors, images.names.index).add_prefix("embedding ")

"""From a folder of images to bytes, labels and groups."""

"""Goes when pipeline/paper takes MEASURES from its new home."""

MEASURES = {
    "js": "Jensen-Shannon",
    "tv": "Total variation",
    "kl": "KL",
    "reverse_kl": "Reverse KL",
    "precision": "Precision",
    "recall": "Recall",
    "kernel": "Kernel distance",
    "frechet": "Fréchet distance",
}

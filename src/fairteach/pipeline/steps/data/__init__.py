"""From raw files to split rows or images."""

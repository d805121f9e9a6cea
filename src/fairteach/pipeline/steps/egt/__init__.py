"""Equal treatment in diffusion and language models."""

"""What all training needs: the device, saved state, checkpoints and storage."""

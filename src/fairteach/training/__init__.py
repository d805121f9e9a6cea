"""What all training with torch needs: a device, images as tensors, and checkpoints."""

"""The audit of a generator's samples."""

"""What runs the steps, and what keeps their results current."""

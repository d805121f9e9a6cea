"""What runs the workflow's steps, and keeps their results current."""

"""Teachers, students and peers, up to their predictions."""

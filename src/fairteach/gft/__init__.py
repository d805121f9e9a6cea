"""The paper: its generator, its teachers and its image students."""

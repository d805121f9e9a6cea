"""`gft`: the paper's teacher, which picks a version of each row at each step."""

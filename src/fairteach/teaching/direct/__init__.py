"""`direct`: the best fair linear rule, and the row weights that teach it. It uses no generator."""

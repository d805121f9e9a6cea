"""Students and their two teachers: the paper's stepwise policy, and a search for a mix."""

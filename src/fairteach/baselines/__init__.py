"""The methods that the teachers are compared with."""

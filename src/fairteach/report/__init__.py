"""One `Report` of sections and blocks, and the report of each command."""

"""One module a step: read files, call the library, write files."""

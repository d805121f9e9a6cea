"""Where the pipeline's data sets come from."""

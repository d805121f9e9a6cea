"""Sources, tables, splits and encodings."""

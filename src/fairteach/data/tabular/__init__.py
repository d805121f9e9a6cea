"""From a table as a user saves it to features, a label and groups."""

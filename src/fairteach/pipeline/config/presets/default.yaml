# A laptop. Its sizes are those of defaults.yaml.

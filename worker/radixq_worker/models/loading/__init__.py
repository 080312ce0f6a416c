"""Finding a model's files, reading its config, and filling in its weights."""

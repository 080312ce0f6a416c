"""The decoder and its families, the vision towers, and the loading of their weights."""

"""The ways in which models write tool calls. Each is a `CallFormat`, listed in `registry.py`."""

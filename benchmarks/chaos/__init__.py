"""Faults under load, and then an audit of what the clients saw against what SQL holds."""

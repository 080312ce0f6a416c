"""Shortens a prompt that is too long, for a request that asks for it."""

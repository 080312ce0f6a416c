"""Conversations that clients keep on the server, as lists of items that only a dialect reads."""

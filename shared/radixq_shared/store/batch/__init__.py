"""Batches, with their lines and files."""

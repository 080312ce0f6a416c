"""Deciding what each step computes. Nothing here imports torch."""

"""Constrained decoding. The engine's `Guides` direct `Masker`s, which may be other processes."""

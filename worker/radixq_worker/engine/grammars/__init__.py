"""Constrained decoding. A `GrammarManager` directs `Masker`s, which may be other processes."""

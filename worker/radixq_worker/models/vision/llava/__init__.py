"""LLaVA, in transformers' layout and in the original one."""

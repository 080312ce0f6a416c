"""Declared models, their retirement, and the demand for workers."""

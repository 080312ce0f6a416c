"""Choosing the device and sizes, loading the model, and warming up."""

"""Executing a step's plan on the device."""

"""The service's side of the engine's process."""

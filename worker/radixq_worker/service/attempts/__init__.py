"""One attempt at one job: its requests to the engine, its outputs and its checkpoints."""

"""From a job to the engine's request: token ids, images and a grammar."""

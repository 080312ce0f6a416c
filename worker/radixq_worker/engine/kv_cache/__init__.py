"""Which KV slots are free, in use or cached. Nothing here imports torch."""

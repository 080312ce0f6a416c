"""The engine: token ids and pixels in, token ids out. It runs in a process of its own."""

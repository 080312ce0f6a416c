"""One decoder, the families that describe it, vision towers, and loading their weights."""

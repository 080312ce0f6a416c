"""What the gateway, the broker and the store can carry, with stand-ins in place of engines."""

"""What a long history costs those who read it, and those who add to it."""

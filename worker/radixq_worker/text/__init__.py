"""Between text and token ids, in both directions."""

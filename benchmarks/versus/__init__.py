"""radixq against other OpenAI-compatible servers. See docs/reference/performance.md."""

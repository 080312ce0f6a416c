"""From the engine's tokens to text, tool calls, logprobs and vectors."""

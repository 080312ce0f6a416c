"""What inputs, outputs and the engine share: the tokenizer, and the formats of replies."""

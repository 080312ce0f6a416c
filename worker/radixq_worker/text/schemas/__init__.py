"""JSON schemas, from a request's text to what a grammar can enforce."""

"""OpenAI's Batch API. A background task validates a batch's file, loads its lines as jobs, and
writes the output. A line may be a request to any dialect's endpoint."""

"""What every dialect builds on: pure functions from a body to a draft, and from a job to a body."""

"""The gateway's metrics, and its log and traces of HTTP requests."""

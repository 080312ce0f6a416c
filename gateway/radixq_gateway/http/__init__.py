"""The mechanics of HTTP: bodies, responses, errors and the server."""

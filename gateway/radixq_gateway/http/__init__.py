"""The mechanics of HTTP: middleware, bodies, responses, errors and /openapi.json."""

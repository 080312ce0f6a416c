"""Checks responses against /openapi.json, strictly: a field that the document lacks is an error."""

import json
import re

from jsonschema import Draft202012Validator


def events(response):
    """The fields of each server-sent event."""
    without_comments = re.sub(r"^:.*\n+", "", response.text, flags=re.MULTILINE)
    blocks = without_comments.removesuffix("\n\n").split("\n\n")
    return [dict(line.split(": ", 1) for line in block.split("\n")) for block in blocks]


def nodes(value):
    """Every object within a JSON value."""
    if isinstance(value, dict):
        yield value
        value = [*value.values()]
    for member in value if isinstance(value, list) else ():
        yield from nodes(member)


class Conformance:
    def __init__(self, document):
        self.document = document
        self.succeeded = set()  # the operations, as (path, method), that have given a 200
        self.values = []  # every body and event that has been checked
        for node in nodes(document):
            if node.get("type") == "object" and "properties" in node:
                node["additionalProperties"] = False

    def check(self, response):
        """Raises `jsonschema.ValidationError`. Returns the JSON body, or the events' data."""
        path, method = self._operation(response.request)
        responses = self.document["paths"][path][method]["responses"]
        content = responses.get(str(response.status_code), responses["default"])["content"]
        media_type = response.headers["content-type"].partition(";")[0]
        described = content[media_type]
        if response.status_code == 200:
            self.succeeded.add((path, method))
        if media_type == "text/event-stream":
            return [self._event(event, described["itemSchema"]) for event in events(response)]
        if media_type != "application/json":
            return response.text
        for job in nodes(response.json()):
            if job.get("object") == "job" and job["result"] is not None:
                self.check_result(job["endpoint"], job["result"])
        return self._validate(response.json(), described["schema"])

    def check_result(self, endpoint, body):
        """For a body that is given elsewhere than at its endpoint."""
        content = self.document["paths"][endpoint]["post"]["responses"]["200"]["content"]
        self._validate(body, content["application/json"]["schema"])

    def _operation(self, request):
        method = request.method.lower()
        for path, operations in self.document["paths"].items():
            pattern = re.sub(r"{\w+}", "[^/]+", path)
            if method in operations and re.fullmatch(pattern, request.url.path):
                return path, method
        raise LookupError(f"{request.method} {request.url.path} is not in the document")

    def _event(self, event, schema):
        self._validate(event, schema)
        data = schema["properties"]["data"]
        as_json, *sentinels = data.get("anyOf", [data])
        if {"const": event["data"]} in sentinels:
            return event["data"]
        return self._validate(json.loads(event["data"]), as_json["contentSchema"])

    def _validate(self, value, schema):
        assert schema, "an empty schema would allow anything"
        Draft202012Validator(schema | {"components": self.document["components"]}).validate(value)
        self.values.append(value)
        return value

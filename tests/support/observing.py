"""Reading metrics and logs, as Prometheus and a log shipper would."""

import json
import re

from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, text):
        self.text = text
        self.kinds = dict(re.findall(r"^# TYPE (\S+) (\S+)$", text, re.MULTILINE))
        self.samples = [s for each in text_string_to_metric_families(text) for s in each.samples]

    def __call__(self, name, **labels):
        """The sum of the series that have these labels, or None if there is none."""
        values = [
            sample.value
            for sample in self.samples
            if sample.name == f"radixq_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None


def grep(word, roles):
    """The lines of their logs that hold the word, in either format, from the earliest."""
    lines = [line for role in roles for line in role.log.read_text().split("\n")[:-1]]
    events = [
        json.loads(line) if line[0] == "{" else _parse(line) for line in lines if word in line
    ]
    return sorted(events, key=lambda event: event["time"])


def _parse(line):
    time, level, message, rest = re.fullmatch(r"(\S+) (\S+) (.*?)((?: \w+=\S+)*)", line).groups()
    fields = dict(pair.split("=") for pair in rest.split())
    numbers = {name: int(value) for name, value in fields.items() if value.isdigit()}
    return {"time": time, "level": level.lower(), "message": message} | fields | numbers

"""Each shipped alert fires for its fault and for no other, according to promtool."""

import subprocess

import pytest
import yaml

from tests.support.prometheus import RULES, program

pytestmark = pytest.mark.slow

ALERTS = {rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
CHAT = 'route="/v1/chat/completions"'
FIRST_TOKEN = 'time_to_first_token_seconds_bucket{model="m", lane="interactive", le="%s"}'
REQUESTS = 'http_requests_total{%s, status="%d"}'
REFUSALS = 'refusals_total{team="legal", model="m", code="%s"}'
DEPTH = 'queue_depth{model="m", lane="%s"}'
OLDEST = 'queue_oldest_age_seconds{model="m", lane="%s"}'
WANTED, SLOTS = 'wanted_workers{model="m"}', 'slots{model="m"}'
READY, RESTARTS = 'workers{model="m", state="ready"}', 'engine_restarts_total{model="m"}'

# A sample each minute, for 40 minutes. A number is a constant, and None is no series.
HEALTHY = {
    "database_up{}": 1,
    "broker_up{}": 1,
    'processes{role="tasks"}': 1,
    WANTED: 2,
    READY: 2,
    SLOTS: 512,
    DEPTH % "interactive": 3,
    OLDEST % "interactive": 1,
    OLDEST % "batch": 9000,
    FIRST_TOKEN % 1: "0+60x40",
    FIRST_TOKEN % 10: "0+60x40",
    FIRST_TOKEN % "+Inf": "0+60x40",
    REQUESTS % (CHAT, 200): "0+60x40",
    RESTARTS: 0,
}
AT_ZERO = {WANTED: 0, READY: 0, SLOTS: 0, DEPTH % "interactive": 0}
WAITING = AT_ZERO | {OLDEST % "interactive": "0x31 60+60x8"}
CASES = {
    "healthy": ({}, None),
    "idle at zero": (AT_ZERO, None),
    "a cold start of 8 minutes": (WAITING | {WANTED: "0x31 1x8"}, None),
    "a cold start that never ends": (WAITING | {WANTED: 1}, "NoWorker"),
    "a first worker that never comes": (dict.fromkeys(AT_ZERO) | {WANTED: 1}, "NoWorker"),
    "lines for a model without workers": (AT_ZERO | {DEPTH % "batch": 5}, "NoWorker"),
    "an autoscaler at its limit": ({WANTED: 5}, "TooFewWorkers"),
    "no gateway": (dict.fromkeys(HEALTHY), "NoGateway"),
    "no tasks": ({'processes{role="tasks"}': 0}, "NoTasks"),
    "no database": (dict.fromkeys(HEALTHY) | {"database_up{}": 0, WANTED: 2}, "DatabaseDown"),
    "no broker": ({"broker_up{}": 0}, "BrokerDown"),
    "a long queue": ({OLDEST % "interactive": 45}, "LongQueue"),
    "slow first tokens": ({FIRST_TOKEN % 1: "0+30x40"}, "SlowFirstToken"),
    "server errors": ({REQUESTS % (CHAT, 503): "0+2x40"}, "ServerErrors"),
    "server errors among many probes": (
        {REQUESTS % (CHAT, 503): "0+2x40", REQUESTS % ('route="/livez"', 200): "0+900x40"},
        "ServerErrors",
    ),
    "failing probes": ({REQUESTS % ('route="/readyz"', 503): "0+60x40"}, None),
    "one crash": ({RESTARTS: "0x35 1x4"}, None),
    "two crashes": ({RESTARTS: "0x35 1 2x3"}, "EngineRestarts"),
    "a team's first refusal": ({REFUSALS % "insufficient_quota": "_x38 1x2"}, "BudgetSpent"),
    "more refusals": ({REFUSALS % "insufficient_quota": "0+1x40"}, "BudgetSpent"),
    "refusals long ago": ({REFUSALS % "insufficient_quota": 7}, None),
    "a rate limit": ({REFUSALS % "rate_limit_exceeded": "0+9x40"}, None),
}


def test_every_alert_has_a_case():
    assert {f"Radixq{alert}" for _, alert in CASES.values() if alert} == ALERTS


def test_each_fault_fires_its_own_alert(tmp_path):
    tests = [
        {
            "name": name,
            "interval": "1m",
            "input_series": [
                {"series": f"radixq_{series}", "values": f"{v}x40" if isinstance(v, int) else v}
                for series, v in (HEALTHY | changes).items()
                if v is not None
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "40m",
                    "exp_samples": [{"labels": f'{{alertname="Radixq{alert}"}}', "value": 1}]
                    if alert
                    else [],
                }
            ],
        }
        for name, (changes, alert) in CASES.items()
    ]
    file = tmp_path / "tests.yaml"
    file.write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests}))
    for arguments in (["check", "rules", RULES], ["test", "rules", file]):
        done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

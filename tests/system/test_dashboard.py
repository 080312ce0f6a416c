"""The shipped dashboard and rules, on a real Prometheus that scrapes a live fleet."""

import json
import re

import httpx2
import pytest

from tests.support.observing import grep
from tests.support.prometheus import DASHBOARD, scraping
from tests.support.servers import eventually


def without_variables(query, model):
    return query.replace("$model", model).replace("$__rate_interval", "1m")


@pytest.mark.slow
@pytest.mark.parametrize("server", ["fleet"], indirect=True)
def test_every_panel_has_data_and_every_rule_has_its_metrics(server, tmp_path):
    workers = [event["message"].split()[-1] for event in grep("Metrics are at", server.workers)]
    urls = [server.url, server.elsewhere.url, *workers]
    dashboard = json.loads(DASHBOARD.read_text())
    targets = [target for panel in dashboard["panels"] for target in panel.get("targets", ())]
    waiting = {target["expr"]: target.get("legendFormat", "") for target in targets}

    with scraping([httpx2.URL(url).netloc.decode() for url in urls], tmp_path) as api:

        def all_have_data():
            server.chat(max_tokens=3)
            too_long = {"model": server.model, "prompt": [5] * 3000}
            assert server.http.post("/v1/completions", json=too_long).status_code == 400
            for query, legend in list(waiting.items()):
                found = api("query", query=without_variables(query, server.model))["result"]
                if any(series["value"][1] != "NaN" for series in found):
                    named = set(re.findall(r"{{(\w+)}}", legend)) - {"team"}  # it has no keys
                    assert named == found[0]["metric"].keys() - {"team"}, query
                    del waiting[query]
            return not waiting

        try:
            eventually(all_have_data, 90)
        finally:
            print("Without data:", *waiting, sep="\n")

        [_, variable] = dashboard["templating"]["list"]
        series, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert server.model in api(f"label/{label}/values", **{"match[]": series})

        def rules():
            [group] = api("rules")["groups"]
            return {rule["name"]: rule for rule in group["rules"]}

        eventually(lambda: {rule["health"] for rule in rules().values()} == {"ok"}, 60)
        for name in ("RadixqNoGateway", "RadixqNoTasks", "RadixqDatabaseDown", "RadixqBrokerDown"):
            eventually(lambda name=name: rules()[name]["state"] == "inactive", 60)
        used = set(re.findall(r"radixq_\w+", " ".join(rule["query"] for rule in rules().values())))
        assert used <= set(api("label/__name__/values"))

"""Who is refused, in the log and in the metrics."""

import logging

from tests.support.credentials import bearer
from tests.support.observing import Scrape


async def test_refusals_are_logged_and_counted_by_team_and_known_model(company, caplog):
    caplog.set_level(logging.INFO, "radixq_gateway.observability")
    legal = await company.team("legal", max_in_flight=1)
    sales = await company.team("sales", models=["other"])
    caplog.clear()

    assert [(await company.server.submit(legal)).status_code for _ in range(3)] == [202, 429, 429]
    assert (await company.server.submit(sales)).status_code == 404
    for number in range(3):
        await company.post("/v1/completions", legal, model=f"made-up-{number}", prompt="a")
        await company.post("/v1/completions", f"made-up-{number}", model="m", prompt="a")
    await company.admin("/keys/sales-ci/suspend")
    await company.server.submit(sales)

    scrape = Scrape((await company.server.http.get("/metrics", headers=bearer(company.key))).text)
    assert {
        (*(each.labels[name] for name in ("team", "model", "code")), each.value)
        for each in scrape.samples
        if each.name == "radixq_refusals_total"
    } == {
        ("legal", "m", "rate_limit_exceeded", 2),
        ("legal", "", "model_not_found", 3),
        ("sales", "m", "model_not_found", 1),
        ("sales", "", "key_suspended", 1),
        ("", "", "invalid_api_key", 3),
    }
    lines = [each.fields for each in caplog.records if "code" in getattr(each, "fields", ())]
    named = [(each.get("team"), each.get("key_name"), each.get("model")) for each in lines]
    assert named[0] == ("legal", "legal-ci", "m")
    assert named[-1] == ("sales", "sales-ci", None)
    assert "made-up" not in f"{lines}{scrape.text}"

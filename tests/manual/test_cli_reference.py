from tests.compatibility import surface
from tests.manual.cli_reference import PAGE, render


def test_the_page_is_current():
    assert PAGE.read_text() == render(), "Run `python -m tests.manual.cli_reference`."


def test_the_page_has_every_flag_and_variable():
    page = PAGE.read_text()
    names = {line.split()[-1] for line in surface.commands() if line.startswith("flag ")}
    assert names
    assert {name for name in names if f"`{name}`" not in page} == set()

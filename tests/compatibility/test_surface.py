"""Whatever is in `surface.txt` has been offered, and stays."""

from tests.compatibility import surface


def check(offered, *kinds):
    offered, recorded = set(offered), surface.recorded(*kinds)
    assert not recorded - offered, "Users rely on these."
    assert not offered - recorded, "Record these: python -m tests.compatibility.surface"


def test_routes_and_fields():
    check(surface.http(), "route", "parameter", "field")


def test_commands_flags_and_environment_variables():
    check(surface.commands(), "command", "flag")


def test_the_views_columns(database):
    check(surface.columns(database), "column")

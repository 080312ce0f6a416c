"""An upgrade from the first release, under load, by the steps in CHANGELOG.md."""

"""Where the database and the broker are."""

from pathlib import Path

import platformdirs
from pydantic import ConfigDict, Field

from radixq_shared.settings.base import Settings


class Backends(Settings):
    model_config = ConfigDict(title="Database and broker")

    database: str | None = Field(
        None, description="A postgresql:// or sqlite:/// URL. Default: SQLite in the data folder."
    )
    data_dir: Path | None = Field(
        None,
        description="The folder of the default database. Default: your user data folder, such as "
        "~/.local/share/radixq.",
    )
    broker: list[str] = Field(
        [],
        description="RabbitMQ's amqp:// or amqps:// URL. For a cluster, repeat it, or separate the "
        "hosts or URLs with commas. Default: none, and `serve` queues in its own process.",
    )

    @property
    def broker_urls(self) -> str:
        return " ".join(self.broker)  # the environment variable was split at its spaces

    @property
    def database_url(self) -> str:
        folder = self.data_dir or platformdirs.user_data_path("radixq")
        return self.database or f"sqlite:///{folder / 'radixq.db'}"

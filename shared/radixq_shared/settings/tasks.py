"""The background tasks' settings."""

from pydantic import ConfigDict, Field

from radixq_shared.settings.base import Settings


class TaskSettings(Settings):
    model_config = ConfigDict(title="Background tasks")

    retention_days: float | None = Field(
        None,
        gt=0,
        description="Days to keep prompts, answers, images and files; fractions are allowed. "
        "Default: no limit.",
    )

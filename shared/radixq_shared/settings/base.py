"""What the groups of settings build on."""

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class DrainSettings(Settings):
    drain_timeout: float = Field(
        20,
        ge=0,
        description="Seconds that open requests and running jobs get to finish at shutdown.",
    )

"""Logs, metrics and probes, which every role has."""

from enum import StrEnum

from pydantic import ConfigDict, Field

from radixq_shared.settings.base import Settings


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class LogSettings(Settings):
    model_config = ConfigDict(title="Log")

    log_format: LogFormat = Field(
        LogFormat.TEXT, description="Write lines of name=value fields, or JSON objects."
    )
    log_level: LogLevel = Field(
        LogLevel.INFO, description="info logs every job. debug also logs every HTTP request."
    )


class MetricsSettings(Settings):
    model_config = ConfigDict(title="Metrics and probes")

    metrics_port: int | None = Field(
        None,
        ge=0,
        le=65535,
        description="The port for Prometheus metrics and for probes. 0 picks and logs a port. "
        "Default: off.",
    )
    metrics_host: str = Field(
        "127.0.0.1", description="The address for metrics and probes, which need no key."
    )

"""Every setting. The command line makes a flag and an environment variable of each field."""

from radixq_shared.settings.backends import Backends
from radixq_shared.settings.base import Settings
from radixq_shared.settings.gateway import GatewaySettings
from radixq_shared.settings.limits import KeyLimits, RequestLimits
from radixq_shared.settings.observability import LogFormat, LogLevel, LogSettings, MetricsSettings
from radixq_shared.settings.tasks import TaskSettings
from radixq_shared.settings.worker import (
    DType,
    KVCacheDType,
    LoadFormat,
    ModelImpl,
    Quantization,
    SamplingDefaults,
    WorkerSettings,
)

__all__ = [
    "Backends",
    "DType",
    "GatewaySettings",
    "KVCacheDType",
    "KeyLimits",
    "LoadFormat",
    "LogFormat",
    "LogLevel",
    "LogSettings",
    "MetricsSettings",
    "ModelImpl",
    "Quantization",
    "RequestLimits",
    "SamplingDefaults",
    "Settings",
    "TaskSettings",
    "WorkerSettings",
]

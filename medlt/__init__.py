"""Train medical image classifiers when some diseases are rare, and report how well each is caught.

The names in `__all__` are the whole public interface; submodules are private. Each is imported on first use,
because torch and MONAI take seconds to load and `medlt --help` and `medlt report` need neither.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Batch": "methods.base",
    "MedltError": "errors",
    "Method": "methods.base",
    "audit": "jobs.audit",
    "bench": "jobs.bench",
    "cache": "jobs.cache",
    "calibrate": "jobs.calibrate",
    "compare": "jobs.compare",
    "doctor": "jobs.doctor",
    "download": "jobs.download",
    "embed": "jobs.embed",
    "evaluate": "jobs.evaluate",
    "export": "jobs.export",
    "find": "jobs.find",
    "inspect": "jobs.inspect",
    "list_methods": "jobs.methods",
    "load": "jobs.predict",
    "plan": "jobs.plan",
    "predict": "jobs.predict",
    "report": "jobs.report",
    "review": "jobs.review",
    "runs": "jobs.runs",
    "shortcuts": "jobs.shortcuts",
    "train": "jobs.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'medlt' has no attribute {name!r}")
    return getattr(import_module(f"medlt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

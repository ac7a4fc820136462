"""The `__init__.py` of a bundle's package, which holds an unchanged copy of some of medlt's modules.

Within that copy, `medlt` means the copy. So it needs no installed medlt, and meets neither one nor another bundle's.
"""

import builtins
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


def _import_from_copy(name: str, *others: Any, **named: Any) -> ModuleType:
    return __import__(f"{__name__}.{name}" if name.partition(".")[0] == "medlt" else name, *others, **named)


class _CopyImporter(SourceFileLoader):
    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{__name__}.") else None
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import_from_copy}
        super().exec_module(module)


sys.meta_path.insert(0, _CopyImporter)

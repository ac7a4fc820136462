"""From a backbone's features to logits."""

from pkgutil import resolve_name
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import linear, normalize

import medlt
from medlt.errors import MedltError

# Classes that were given in Python and cannot be imported, such as one defined in a function. By their made-up names.
UNIMPORTABLE_METHODS: dict[str, type] = {}


def as_units(features: Tensor, parts: int) -> Tensor:
    """Each of `parts` equal parts of the last axis, scaled to unit length. With 0, the features as they are."""
    return normalize(features.unflatten(-1, (parts, -1)), dim=-1).flatten(-2) if parts else features


class LinearHead(nn.Module):
    """The form that every built-in method's classifier takes at inference, cosine ones included."""

    def __init__(self, weight: Tensor, bias: Tensor, unit_parts: int = 0) -> None:
        super().__init__()
        self.weight, self.bias, self.unit_parts = nn.Parameter(weight.clone()), nn.Parameter(bias.clone()), unit_parts

    def forward(self, features: Tensor) -> Tensor:
        return linear(as_units(features, self.unit_parts), self.weight, self.bias)


class MethodHead(nn.Module):
    """A user's own head that is not linear. Only their class can compute it."""

    unit_parts = 0

    def __init__(self, method: Any) -> None:
        super().__init__()
        self.method = method

    def forward(self, features: Tensor) -> Tensor:
        return self.method.logits(features)


def import_method(name: str) -> Any:
    """A user's subclass of `medlt.Method`, named as `package.module:Class`."""
    try:
        found = UNIMPORTABLE_METHODS.get(name) or resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise MedltError(f"Cannot import the method '{name}': {error}. Is its package installed?") from error
    if not (isinstance(found, type) and issubclass(found, medlt.Method)):
        raise MedltError(f"Method '{name}': expected a subclass of medlt.Method, found {type(found).__name__}.")
    return found

"""Settings from several sources, which remember who stated each, so that a rule never overrules the user."""

from collections.abc import Callable, Mapping
from typing import Any

from medlt.recipe.schema import Recipe
from medlt.recipe.values import flatten_values, merge_values

_DEFAULTS = dict(flatten_values(Recipe().model_dump(mode="json")))


class SettingLayers:
    """`base` is a general recipe, which any rule may change. Each of `stated` wins over those before it."""

    def __init__(self, base: Mapping[str, Any], *stated: Mapping[str, Any], say: Callable[[str], None]) -> None:
        self.base_name, self.say = base.get("name"), say
        self.values: dict[str, Any] = {}
        self._stated_in: dict[str, int] = {}
        self._changed_in: dict[str, int] = {}
        for rank, layer in enumerate([base, *stated]):
            for name, value in flatten_values(layer):
                if value != self[name]:
                    self._changed_in[name] = rank
                self.values[name], self._stated_in[name] = value, rank

    def __getitem__(self, name: str) -> Any:
        return self.values.get(name, _DEFAULTS.get(name))

    def is_stated(self, name: str) -> bool:
        return self._stated_in.get(name, 0) > 0

    def is_open(self, name: str, cause: str = "") -> bool:
        """Whether nobody stated it, or a later source changed the setting `cause`, on which it depends."""
        return self._stated_in.get(name, 0) < max(self._changed_in.get(cause, 0), 1)

    def decide(self, changes: Mapping[str, Any], why: str, cause: str = "") -> None:
        """Make those of `changes` that are open, and say so."""
        made = {name: value for name, value in changes.items() if self.is_open(name, cause) and self[name] != value}
        self.force(made, why)

    def force(self, changes: Mapping[str, Any], why: str) -> None:
        self.values |= changes
        if changes:
            self.say(f"{why}: {', '.join(f'{name}={str(value).lower()}' for name, value in changes.items())}.")

    def nested(self) -> dict[str, Any]:
        return merge_values(self.values)

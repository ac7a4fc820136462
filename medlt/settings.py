"""Strict validation for anything that users write in YAML or after `--set`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from medlt.errors import MedltError, nearest


class Settings(BaseModel):
    """A block of settings that refuses unknown names and impossible values."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_a_number(cls, value: Any, field: ValidationInfo) -> Any:
        if isinstance(value, bool) and cls.model_fields[str(field.field_name)].annotation in (int, float, int | None):
            raise ValueError("expected a number")
        return value

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str, prefix: str = "", also_known: Iterable[str] = ()) -> Self:
        """Validate `values`, or raise one message that names each mistake and `source`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            known = [*cls.names(prefix), *also_known]
            raise MedltError(f"{source}: " + " ".join(_explain(e, prefix, known) for e in error.errors())) from None

    @classmethod
    def names(cls, prefix: str = "") -> Iterator[str]:
        """The dotted name of every setting."""
        for name, field in cls.model_fields.items():
            kinds = (field.annotation, *get_args(field.annotation))
            blocks = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Settings)]
            yield from blocks[0].names(f"{prefix}{name}.") if blocks else [prefix + name]


def _explain(error: Mapping[str, Any], prefix: str, known: list[str]) -> str:
    name = prefix + ".".join(str(part) for part in error["loc"])
    if error["type"] == "extra_forbidden":
        found = error["input"]
        name += f".{next(iter(found))}" if isinstance(found, dict) and found else ""
        return f"Unknown setting '{name}'. {_nearest_setting(name, known)}"
    if error["type"] == "missing":
        return f"'{name}' is missing."
    reason = error["msg"].removeprefix("Value error, ").rstrip(".")
    if isinstance(error["input"], dict) and error["type"] == "value_error":
        return f"{name}: {reason}." if name else f"{reason}."
    if isinstance(error["input"], bool) and error["type"] == "string_type":
        reason += ". YAML reads yes, no, on and off as true or false: put quotation marks around the word"
    return f"'{name}' cannot be {error['input']!r}: {reason[0].lower()}{reason[1:]}."


def _nearest_setting(name: str, known: list[str]) -> str:
    """Also finds a setting that was put in the wrong block."""
    same_ending = [candidate for candidate in known if candidate.split(".")[-1] == name.split(".")[-1]]
    return f"Did you mean '{same_ending[0]}'?" if same_ending else nearest(name, known)

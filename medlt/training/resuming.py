"""A stored run goes on, or counts in a grid, only with the same settings, code and data."""

import hashlib
import sys
import sysconfig
import uuid
from inspect import getmodule
from pathlib import Path
from types import ModuleType

from medlt.data.preparation import Prepared
from medlt.errors import MedltError, listing
from medlt.model.heads import UNIMPORTABLE_METHODS, import_method
from medlt.recipe.schema import Recipe
from medlt.recipe.values import flatten_values
from medlt.run.digests import digest_of
from medlt.run.folder import Run

# These change how the work is done or shown, and not what is being trained.
_FREE = ("name", "accumulate", "compile", "precision", "trackers", "mistakes_per_class")


def recipe_to_continue(run: Run, named: str | Path | None) -> Recipe | str | Path:
    """The run's own recipe stands in for a shipped one that may have changed since, and for a file that has gone."""
    stored = run.read_recipe()
    return stored if named is None or (Path(named).stem == stored.name and not Path(named).is_file()) else named


def input_digests(recipe: Recipe) -> dict[str, str]:
    """By setting, a digest of the code or file that it names. A file that has gone is left out."""
    files = {"weights": recipe.weights, "data.corrections": recipe.data.corrections}
    files["init"] = recipe.init and str(Run(Path(recipe.init)).weights_file)
    digests = {name: digest_of(Path(file)) for name, file in files.items() if file and Path(file).is_file()}
    return digests | ({"method": _code_digest(recipe.method)} if ":" in recipe.method else {})


def continued_recipe(run: Run, requested: Recipe) -> Recipe:
    """The run's own recipe, with the settings that are free to change. Any other change is refused."""
    stored, info, digests = run.read_recipe(), run.read_info(), input_digests(requested)
    before, now = (dict(flatten_values(recipe.model_dump(mode="json"))) for recipe in (stored, requested))
    if now["data.corrections"] == before["data.corrections"]:  # the run's own copy
        digests.pop("data.corrections", None)
    elif info.corrections_source:
        before["data.corrections"] = info.corrections_source
    changes = [
        f"{name} was {before.get(name)!r} and is now {now.get(name)!r}"
        for name in before | now
        if name not in _FREE and before.get(name) != now.get(name)
    ]
    edited = [name for name, digest in info.input_digests.items() if digests.get(name, digest) != digest]
    if changes := changes or [f"{now[name]} has been changed since the run began" for name in edited]:
        raise MedltError(f"Cannot resume with changed settings: {listing(changes)}. Start a new run for these.")
    return stored.model_copy(update={name: getattr(requested, name) for name in _FREE})


def require_same_data(run: Run, prepared: Prepared) -> None:
    if run.read_info().data_fingerprint == prepared.fingerprint:
        return
    before = (
        run.read_image_digests().set_index("id").combine_first(run.read_split().drop_duplicates("id").set_index("id"))
    )
    now = prepared.manifest.rows.assign(digest=prepared.digests, group=prepared.own_groups).set_index("id")
    changes = {"images added": now.index.difference(before.index), "images removed": before.index.difference(now.index)}
    for column, change in {"digest": "pixels changed", "label": "labels changed", "group": "groups changed"}.items():
        both = before.index[before[column].notna() & (before[column] != "")].intersection(now.index)
        changes[change] = both[before.loc[both, column] != now.loc[both, column]]
    named = "; ".join(f"{change}: {listing(ids, 5)}" for change, ids in changes.items() if len(ids))
    raise MedltError(f"Cannot resume {run.path} with changed data ({named or 'its given split'}). Start a new run.")


def _code_digest(method: str) -> str:
    """Of the method's module, and of those of the user's modules that it draws on."""
    first = sys.modules.get(import_method(method).__module__)
    # A notebook's code cannot be read, nor the variables of a function around a class, so neither counts as unchanged.
    if not (first and getattr(first, "__file__", None)) or method in UNIMPORTABLE_METHODS:
        return uuid.uuid4().hex
    libraries = [Path(__file__).parents[1], *map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))]
    package, found = first.__name__.partition(".")[0], [first]
    for module in found:
        for value in list(vars(module).values()):
            other = value if isinstance(value, ModuleType) else getmodule(value)
            file = getattr(other, "__file__", None)
            if other and file and other not in found:
                is_library = any(Path(file).is_relative_to(str(folder)) for folder in libraries)
                found += [other] if other.__name__.partition(".")[0] == package or not is_library else []
    return hashlib.sha256(b"".join(Path(str(module.__file__)).read_bytes() for module in found)).hexdigest()

"""Short trainings, which tell on validation data whether a family of networks is worth the time."""

from contextlib import redirect_stdout
from dataclasses import replace

import numpy as np

from medlt import console
from medlt.recipe.schema import Recipe
from medlt.training.members import fit_member, prepare_member
from medlt.training.session import Session
from medlt.training.steps import Diverged
from medlt.training.validation import validate

_STANDARD_ERRORS = 2  # a family that is only a little worse still adds to a blend


def clear_loser(session: Session, recipes: dict[str, Recipe]) -> str | None:
    """The name of the worse of two recipes, if the difference in log loss is clear."""
    results = {}
    session = replace(session, info=session.info.model_copy(deep=True))  # a trial's warnings are not the run's
    for name, recipe in recipes.items():
        pending = prepare_member(session.using(recipe), None, session.split)
        try:
            with redirect_stdout(None):
                member = fit_member(pending, lambda loop: None)
        except Diverged:
            return name
        results[name] = validate(member.logits, pending.fold, np.array(member.spec.declared_prior))
        console.say(f"Trial of {name}: val log loss {results[name].log_loss:.3f}")
    better, worse = sorted(results, key=lambda name: results[name].log_loss)
    gains = np.bincount(pending.fold.validation_groups, results[worse].losses - results[better].losses)
    if pending.fold.validation_can_choose and gains.sum() > _STANDARD_ERRORS * np.linalg.norm(gains):
        console.say(f"{better} was clearly better, and gets all the time.")
        return worse
    console.say("Neither was clearly better, so both are trained and blended.")
    return None

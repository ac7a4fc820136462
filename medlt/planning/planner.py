"""What to train in the time given: which networks, at what size and for how long. What the user stated stands."""

import math
from bisect import bisect_right
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from medlt import console, distributed
from medlt.methods.probe import TO_A_NEIGHBOUR
from medlt.methods.registry import find_method
from medlt.planning import candidates, costs
from medlt.planning.budgets import Budget, Deadline, MeasuredBudget, budget_for
from medlt.planning.candidates import Candidate
from medlt.planning.costs import Workload
from medlt.planning.explaining import explain_data, explain_plan
from medlt.planning.fingerprint import take_fingerprint
from medlt.planning.plan import Plan
from medlt.planning.resolve import resolve_recipe
from medlt.planning.trials import clear_loser
from medlt.recipe.schema import MOST_MEMBERS, Recipe
from medlt.recipe.values import card_settings, flatten_values
from medlt.training.session import Session, open_session
from medlt.training.stopwatch import phase

Values = dict[str, Any]
_NAMING_A_NETWORK = {"weights", "members", "split.protocol", "backbone_config", "mean", "std"}
_NAMING_A_NETWORK |= {"adapter_rank", "patch_dropout", "min_patches", "trainable_blocks", "cached_views"}
_METHOD = "balanced-softmax"  # BPaCo's two views take twice as long, and do not gain on every dataset
_TRIAL_SHARE, _PROBE_SHARE = 0.06, 0.25  # of the time, for each network
_ENOUGH_EPOCHS, _ENOUGH_VIEWS = 6, (3_000, 10_000)  # once a network meets so many, a larger size is worth more
_MOST_EPOCHS, _MOST_EPOCHS_FROM_SCRATCH = 30, 300
_USUAL_SIZE, _LEAST_LIMIT_ON_SIZE = 224, 160  # pretrained networks gain from enlarging tiny images
_FULL_MEMBERS = 4  # with more time than these take, members grow before their number does
_IMAGES_FOR_LARGE_NETWORKS = 2_000
_IMAGES_TO_BEAT_A_PROBE = 1_000  # a network that meets fewer in all its epochs may have learnt nothing
_LEAST_CONVNEXT_SIZE = 32


@phase("planning")
def planned_session(plan: Plan, dataset: str | Path, seconds: float | None, started: float) -> Session:
    """`seconds` count from `started`, by `time.monotonic`. Without them, a network that was named keeps its recipe."""
    planner = _Planner(plan, dataset, budget_for(plan, seconds, started))
    if families := planner.families():
        return planner.choose_networks(families)
    recipe = resolve_recipe(plan.request, plan.facts, console.say)
    with phase("data"):
        session = open_session(recipe, plan.manifest, dataset, plan.request.device)
    return planner.choose_length(session) if seconds else session


class _Planner:
    def __init__(self, plan: Plan, dataset: str | Path, budget: Budget) -> None:
        self.plan, self.dataset, self.budget, self.task = plan, dataset, budget, plan.manifest.card.task
        self.on_cuda, self.is_timed = plan.request.device.type == "cuda", isinstance(budget, Deadline)
        self.flags, card = dict(flatten_values(plan.request.overrides)), plan.request.card
        for name in self.flags.keys() & costs.LENGTH:  # as validated, since 5.0 passes for 5
            self.flags[name] = getattr(plan.recipe, name)
        self.stated = dict(flatten_values(card_settings(card.recipe) if card else {})) | self.flags
        self.common: Values = {}
        self._decoded: set[int] = set()  # sizes

    @property
    def work(self) -> Workload:
        return self.budget.work

    def families(self) -> list[Candidate]:
        """In the order of preference. There are none if the user or the kind of data has settled the network."""
        recipe, named = self.plan.recipe, {name for name, value in self.stated.items() if value is not None}
        is_3d = self.plan.facts.volumes and not recipe.image.slices
        if self.plan.request.recipe or named & _NAMING_A_NETWORK or is_3d:
            return []
        known: tuple[Candidate, ...] = candidates.IN_TURN if recipe.pretrained and recipe.epochs else ()
        if int(self.stated.get("image.size", _USUAL_SIZE)) < _LEAST_CONVNEXT_SIZE:
            known = tuple(own for own in known if own is candidates.TRANSFORMER)
        return [own for own in known if self.stated.get("backbone") in (None, own.settings["backbone"])]

    def choose_networks(self, families: list[Candidate]) -> Session:
        self._look_at_the_data()
        left = self.budget.left() - (decoding := self._decoding(size=0))  # any size
        line_up = self._line_up(families, left)
        first = self._recipe(self._sized(line_up[0], left / len(line_up) + decoding))
        self._decoded.add(first.image.size)
        with phase("data"):
            session = open_session(first, self.plan.manifest, self.dataset, self.plan.request.device)
        self.budget.work = Workload.of(session)
        explain_data(session, self.images, self.plan.manifest.unit)
        is_free = "backbone" not in self.stated
        # One fold's validation images are another's test images.
        if len({own.title for own in line_up}) > 1 and is_free and self.work.folds == 1:
            line_up = self._after_trials(session, line_up, first.image.size)
        members = self._members(session, line_up, probe=is_free)
        recipe = self._recipe(members[0] | {"members": members[1:]}, say=True)
        return self._announced(session.using(recipe))

    def choose_length(self, session: Session) -> Session:
        self.budget.work, self.stated = Workload.of(session), self.flags
        recipes = [member.recipe for member in session.members]
        needed = [self.budget.cost(recipe) for recipe in recipes]
        factor = self.budget.left() / sum(needed)
        first, *later = (self._length(recipe, factor * own) for recipe, own in zip(recipes, needed, strict=True))
        members = tuple(own | length for own, length in zip(session.recipe.members, later, strict=True))
        return self._announced(replace(session, recipe=session.recipe.model_copy(update=first | {"members": members})))

    def _look_at_the_data(self) -> None:
        self.images = distributed.on_main(partial(take_fingerprint, self.plan.manifest))
        self.common = candidates.augmentation_for(self.images) | {"name": "planned"}
        # ConvNeXt did worse from the probe than from a blank head, but a case's pooling is fitted together with it.
        self.common["probe"] = "start" if self.work.mean_size > 1 else "curve"
        if not any(name.startswith("method_options.") for name in self.stated):
            self.common["method"] = _METHOD
        if self.plan.manifest.card.ordinal and self.stated.get("method", self.common.get("method")) == _METHOD:
            self.common["grade_smoothing"] = TO_A_NEIGHBOUR

    def _line_up(self, families: list[Candidate], left: float) -> list[Candidate]:
        """As many members as the time can train well at the usual size. The families take turns."""
        size = max(size for size in self._sizes(families[0]) if size <= max(_USUAL_SIZE, self._sizes(families[0])[0]))
        count = int(left // self._cost_of_enough(families[0], size)) if isinstance(self.budget, MeasuredBudget) else 1
        is_large = self.on_cuda and count >= 4 * _FULL_MEMBERS and self.work.counts.sum() >= _IMAGES_FOR_LARGE_NETWORKS
        if is_large and "backbone" not in self.stated:
            families = [own._replace(settings=own.settings | {"backbone": own.large_backbone}) for own in families]
        return [families[place % len(families)] for place in range(min(max(count, 1), _FULL_MEMBERS))]

    def _after_trials(self, session: Session, line_up: list[Candidate], size: int) -> list[Candidate]:
        """The first two are of different families. One that clearly loses gives up its places."""
        seconds, tried = _TRIAL_SHARE * self.budget.left(), {}
        for family in line_up[:2]:
            settings = self._at(family, min(self._sizes(family), key=lambda own: abs(own - size)))
            recipe = self._recipe(settings)
            probe = "none" if recipe.probe == "curve" else recipe.probe  # it must start as the member will
            recipe = recipe.model_copy(update={"probe": probe, "ifl": False, "refit": False})
            untested = self.work._replace(test=0)
            tried[family.title] = recipe.model_copy(update=self._length(recipe, seconds, untested, obey=False))
        if min(costs.images_seen(recipe, self.work) for recipe in tried.values()) < _IMAGES_TO_BEAT_A_PROBE:
            return line_up  # so short a trial would show only which family starts faster
        loser = clear_loser(session, tried)
        self._decoded |= {recipe.image.size for recipe in tried.values()}
        kept = [own for own in line_up if not loser or own.settings["backbone"] != tried[loser].backbone]
        return [kept[place % len(kept)] for place in range(len(line_up))]

    def _members(self, session: Session, line_up: list[Candidate], probe: bool) -> list[Values]:
        """Each gets an equal part of the time that is left. What they cannot use goes to further members."""
        last, reserved = self._probe_member(session) if probe and len(line_up) == 1 else ([], 0)
        left = self.budget.left() - reserved
        members: list[Values] = []
        spare = self.budget.seconds / 10 if isinstance(self.budget, Deadline) else math.inf
        while len(members) < len(line_up) or (left > spare and len(members + last) < MOST_MEMBERS):
            candidate, before = line_up[len(members) % len(line_up)], self.budget.left()
            share = left / max(len(line_up) - len(members), 1)
            settings = self._sized(candidate, share)
            if members and self.common["probe"] == "curve":  # the first member's will do
                settings.setdefault("probe", self.stated.get("probe", "none"))
            recipe = session.using(self._recipe(settings)).recipe
            self.budget.speed(recipe)
            self._decoded.add(recipe.image.size)
            spent = before - self.budget.left()  # on timing, and on decoding at this size
            length = self._length(recipe, share - spent)
            is_short = costs.images_seen(recipe.model_copy(update=length), self.work) < _IMAGES_TO_BEAT_A_PROBE
            if is_short and self.is_timed and not (members or last or "probe" in self.stated):
                settings["probe"], recipe = "floor", recipe.model_copy(update={"probe": "floor"})
                length = self._length(recipe, share - spent)
            left -= spent + self.budget.cost(recipe.model_copy(update=length))
            if members and left < -1:  # its length was stated, or cannot be shorter
                break
            members.append(settings | length)
        return members + last

    def _probe_member(self, session: Session) -> tuple[list[Values], float]:
        """The probe and its seconds, if they are few. Its images are decoded now, so that the clock counts that."""
        frozen = self._at(candidates.FROZEN_TRANSFORMER, self._largest_size(candidates.FROZEN_TRANSFORMER))
        cost = self.budget.cost(recipe := self._recipe(frozen, obey=False))
        if cost + self._decoding(recipe.image.size) > _PROBE_SHARE * self.budget.left():
            return [], 0
        session.using(recipe)
        return [frozen], cost

    def _sizes(self, candidate: Candidate) -> list[int]:
        if size := self.stated.get("image.size"):
            return [int(size)]
        limit = max(self.images.height, self.images.width, _LEAST_LIMIT_ON_SIZE)
        return [size for size in candidate.sizes if size <= 1.1 * limit]

    def _largest_size(self, candidate: Candidate) -> int:
        return min(self._sizes(candidate), key=lambda size: abs(size - _USUAL_SIZE))

    def _sized(self, candidate: Candidate, seconds: float) -> Values:
        """At the largest size at which it meets enough images."""
        needed = {size: self._cost_of_enough(candidate, size) + self._decoding(size) for size in self._sizes(candidate)}
        fitting = [size for size in needed if needed[size] <= seconds]
        return self._at(candidate, max(fitting, default=min(needed, key=needed.__getitem__)))

    def _decoding(self, size: int) -> float:
        """Each size reads every file again."""
        return self.images.decoding_seconds if self.is_timed and size not in self._decoded else 0

    def _at(self, candidate: Candidate, size: int) -> Values:
        grows = candidate.grows and not self.on_cuda and size >= 128
        settings = candidate.settings | {"image.size": size, "start_size": size // 2 if grows else None}
        if self.on_cuda:
            settings["batch_size"] = 32 * distributed.world_size()
        is_probe = candidate is candidates.FROZEN_TRANSFORMER
        return settings | {name: self.stated[name] for name in settings if name in self.stated and not is_probe}

    def _cost_of_enough(self, candidate: Candidate, size: int) -> float:
        """From its speed at the usual size, which spares timing every size."""
        recipe, timed = (self._recipe(self._at(candidate, own)) for own in (size, self._largest_size(candidate)))
        (fewest, most), views = _ENOUGH_VIEWS, len(find_method(recipe.method, self.task).views)
        images = min(max(_ENOUGH_EPOCHS * self.work.epoch_size(), fewest), most, self._most_images(recipe)) // views
        speed = self.budget.speed(timed).at(recipe.image.size, timed.image.size)
        return self.budget.cost(recipe.model_copy(update=costs.length_for(images, self.work, {})), speed=speed)

    def _most_images(self, recipe: Recipe) -> int:
        has_weights = recipe.pretrained or recipe.weights
        return (_MOST_EPOCHS if has_weights else _MOST_EPOCHS_FROM_SCRATCH) * self.work.epoch_size(None)

    def _length(self, recipe: Recipe, seconds: float, work: Workload | None = None, obey: bool = True) -> Values:
        """The longest training that fits. A time that nobody asked for does not shorten it to a few images."""

        def length(images: int) -> Values:
            return costs.length_for(images, self.work, self.stated if obey else {}) if recipe.epochs else {}

        def cost(images: int) -> float:
            return self.budget.cost(recipe.model_copy(update=length(images)), work)

        fitting = bisect_right(range(1, self._most_images(recipe) + 1), seconds, key=cost)
        may_overrun = obey and not self.is_timed
        return length(max(fitting, costs.fewest_images(self.work, self.stated) if may_overrun else 0))

    def _recipe(self, settings: Values, say: bool = False, obey: bool = True) -> Recipe:
        planned = self.common | settings
        stated = {name: self.stated[name] for name in planned if name in self.stated} | self.flags
        if not obey:
            stated = {name: value for name, value in stated.items() if name.startswith(("split.", "data.", "image."))}
        request = replace(self.plan.request, overrides=planned | stated)
        return resolve_recipe(request, self.plan.facts, console.say if say else lambda decision: None)

    def _announced(self, session: Session) -> Session:
        explain_plan(session, self.budget)
        seen, worthwhile = costs.images_seen(session.recipe, self.work), costs.fewest_images(self.work, self.stated)
        if 0 < seen < min(worthwhile, _IMAGES_TO_BEAT_A_PROBE):
            unit = self.plan.manifest.unit
            console.warn(f"The time allows very little training: {seen:,} {unit}s in all. Give a longer --time.")
        return session

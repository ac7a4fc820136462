"""How much time a plan has, and what a recipe costs of it."""

from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

from medlt import distributed
from medlt.backbones.from_recipe import backbone_for
from medlt.planning import costs
from medlt.planning.candidates import nominal_speed
from medlt.planning.costs import Workload
from medlt.planning.plan import Plan
from medlt.planning.resolve import resolve_recipe
from medlt.recipe.schema import Recipe
from medlt.recipe.values import flatten_values
from medlt.training.case_inputs import pictures_in_a_step
from medlt.training.inputs import micro_batch
from medlt.training.memory import fitted_to_memory
from medlt.training.speed import Speed, measure_speed

SHARE_OF_QUICK = 0.95
_SECONDS_ON_CUDA = 300
_SLICES_PAID_FOR = 8  # of a volume, which keeps the time near that of a 3D network
_START_AND_END = 8  # seconds that Python takes to load its libraries, and to sum up
_TIMING_SHARE = 0.012  # of the time, for each network


class Budget:
    """A little less than the work of the recipe `quick`. It is in nominal seconds, so the plan is always the same."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.task = plan, plan.manifest.card.task
        self.work = Workload.expected(plan.manifest, plan.recipe)

    def left(self) -> float:
        flags = flatten_values(self.plan.request.overrides)
        kept = {name: value for name, value in flags if name.startswith(("split.", "ifl", "data."))}
        quick = resolve_recipe(replace(self.plan.request, recipe="quick", overrides=kept), self.plan.facts)
        fewer = self.work._replace(mean_size=min(self.work.mean_size, _SLICES_PAID_FOR))
        return SHARE_OF_QUICK * self.cost(quick, fewer if self.plan.facts.volumes else None)

    def speed(self, recipe: Recipe) -> Speed:
        return nominal_speed(recipe, self.task)

    def cost(self, recipe: Recipe, work: Workload | None = None, speed: Speed | None = None) -> float:
        """A run for tuning gets the plan of the run that is tested."""
        tested = recipe.model_copy(update={"score_test": True, "refit": False})
        return costs.seconds(tested, work or self.work, speed or self.speed(recipe))


class MeasuredBudget(Budget):
    """Seconds on this device, besides decoding and planning, which could leave nothing for a large dataset."""

    def __init__(self, plan: Plan, seconds: float) -> None:
        super().__init__(plan)
        self.seconds, self._speeds = seconds, dict[tuple[Any, ...], Speed]()

    def left(self) -> float:
        return self.seconds

    def speed(self, recipe: Recipe) -> Speed:
        key = recipe.backbone, recipe.image.size, recipe.method, recipe.adapter_rank, recipe.trainable_blocks
        if key not in self._speeds:
            self._speeds[key] = distributed.on_main(partial(self._timed, recipe))
        return self._speeds[key]

    def cost(self, recipe: Recipe, work: Workload | None = None, speed: Speed | None = None) -> float:
        return costs.seconds(recipe, work or self.work, speed or self.speed(recipe))

    def _timed(self, recipe: Recipe) -> Speed:
        device = self.plan.request.device
        if not recipe.init:
            backbone_for(recipe, load_weights=True)  # so that a first download comes out of the time
        recipe = fitted_to_memory(recipe, self.task, device, self.work.mean_size)
        images = micro_batch(recipe) * pictures_in_a_step(self.work.mean_size)
        has_graphs = recipe.compile and distributed.world_size() == 1
        recipe = recipe.model_copy(update={"batch_size": images * recipe.accumulate, "compile": has_graphs})
        seconds = min(_TIMING_SHARE * self.seconds, 1 if device.type == "cuda" else 20)
        with distributed.alone():
            return measure_speed(recipe, self.task, device, images, seconds)


class Deadline(MeasuredBudget):
    """The user's `--time`, which covers everything. `started` is by `time.monotonic`."""

    def __init__(self, plan: Plan, seconds: float, started: float) -> None:
        super().__init__(plan, seconds)
        self._end = started + seconds - _START_AND_END

    def left(self) -> float:
        return distributed.on_main(lambda: self._end - monotonic())


def budget_for(plan: Plan, seconds: float | None, started: float) -> Budget:
    if seconds:
        return Deadline(plan, seconds, started)
    return MeasuredBudget(plan, _SECONDS_ON_CUDA) if plan.request.device.type == "cuda" else Budget(plan)

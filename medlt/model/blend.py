"""From the members' logits to the model's. In float64, in steps that an export can trace."""

from collections.abc import Sequence

import torch
from torch import Tensor

from medlt.run.models import MemberSpec, Scaling
from medlt.tasks.base import Task


def scaled(logits: Tensor, by: Scaling) -> Tensor:
    temperature, offsets = (torch.tensor(own, dtype=torch.float64) for own in (by.temperature, by.offsets))
    return logits.double() / temperature + offsets


def blended(task: Task, members: Sequence[MemberSpec], logits: Sequence[Tensor]) -> Tensor:
    """The logits of the weighted mean of the members' probabilities, before the model's calibration."""
    if len(members) == 1:
        return scaled(logits[0], members[0])
    parts = [member.share * task.activate(scaled(own, member)) for member, own in zip(members, logits, strict=True)]
    return task.logits_of(torch.stack(parts).sum(0).clamp(max=1))

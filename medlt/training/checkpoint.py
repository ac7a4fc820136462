"""Training state on disk, as safetensors with a JSON header: nothing is unpickled."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.optim import Optimizer

from medlt.errors import MedltError
from medlt.model.storage import save_tensors
from medlt.run.digests import explained
from medlt.run.models import MemberSpec
from medlt.training.handover import FittedMember

Tensors = dict[str, Tensor]


@dataclass
class Checkpoint:
    """The end of an epoch. Random state needs no saving: each epoch seeds itself from its own number."""

    fold: int | None
    history: list[dict[str, Any]]  # this fold's epochs so far
    best_epoch: int
    model: Tensors
    best_model: Tensors
    optimizer: Tensors
    loss_scale: dict[str, Any] = field(default_factory=dict)  # only in float16
    members: list[FittedMember] = field(default_factory=list)  # of this fold, fitted before the one in training

    def save(self, path: Path) -> None:
        parts = {"model": self.model, "best_model": self.best_model, "optimizer": self.optimizer}
        for place, member in enumerate(self.members):
            parts[f"member{place}"] = member.tensors | {"logits": torch.from_numpy(member.logits)}
        tensors = {f"{part}/{name}": tensor.cpu() for part, values in parts.items() for name, tensor in values.items()}
        header = {"fold": self.fold, "history": self.history, "best_epoch": self.best_epoch}
        specs = [member.spec.model_dump(mode="json") for member in self.members]
        progress = json.dumps(header | {"loss_scale": self.loss_scale, "members": specs})
        save_tensors(path, tensors, {"progress": progress, "digest": _digest(progress, tensors)})

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        parts: dict[str, Tensors] = {"model": {}, "best_model": {}, "optimizer": {}}
        with explained(path):
            path.open("rb").close()  # safetensors calls a file missing when it may not read it
        try:
            with safe_open(path, "pt") as file:
                keys, metadata = file.keys(), file.metadata()
                tensors = {key: file.get_tensor(key).clone() for key in keys}
            if "digest" in metadata and metadata["digest"] != _digest(metadata["progress"], tensors):  # not in format 1
                raise ValueError("its content has changed since medlt wrote it")
            for key, tensor in tensors.items():
                part, name = key.split("/", 1)
                parts.setdefault(part, {})[name] = tensor
            progress, members = json.loads(metadata["progress"]), []
            for place, spec in enumerate(progress.pop("members", [])):
                logits = (own := parts.pop(f"member{place}")).pop("logits").numpy()
                members.append(FittedMember(MemberSpec.model_validate(spec), own, logits))
            return cls(**progress | parts, members=members)
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise MedltError(f"{path} is damaged ({error}). Delete it to train this fold from its start.") from error


def _digest(progress: str, tensors: Tensors) -> str:
    """It goes into the file itself, so that the two are replaced in one step."""
    digest = hashlib.sha256(progress.encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].detach().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def optimizer_tensors(optimizers: list[Optimizer]) -> Tensors:
    states = (optimizer.state.get(parameter, {}) for optimizer, parameter in _parameters(optimizers))
    return {f"{index}.{name}": tensor for index, state in enumerate(states) for name, tensor in state.items()}


def restore_optimizer(optimizers: list[Optimizer], tensors: Tensors) -> None:
    parameters = _parameters(optimizers)
    for key, tensor in tensors.items():
        index, name = key.split(".", 1)
        optimizer, parameter = parameters[int(index)]
        # Fused optimisers walk raw memory, so moments must be laid out as their channels-last parameter is.
        restored = tensor.to(parameter.device) if name == "step" else torch.empty_like(parameter).copy_(tensor)
        optimizer.state[parameter][name] = restored


def _parameters(optimizers: list[Optimizer]) -> list[tuple[Optimizer, Tensor]]:
    return [(own, parameter) for own in optimizers for group in own.param_groups for parameter in group["params"]]

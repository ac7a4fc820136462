"""BPaCo, and PaCo and BCL, which are its parts."""

from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from medlt import distributed
from medlt.errors import MedltError
from medlt.methods.base import Batch, Method
from medlt.methods.contrastive_terms import Contrast, contrast, parametric_term, prototype_term
from medlt.methods.heads import Projector
from medlt.methods.queue import KeyQueue
from medlt.settings import Settings


class Bpaco(Method):
    """Logit compensation + 0.25 (prototype term + parametric term), over two views of each image."""

    summary = "To shape the features of rare classes, and not only the boundary."
    paper = "Cai et al., MICCAI 2024"
    cost = 2.0
    views = ("plain", "second")

    class Options(Settings):
        temperature: float = Field(0.2, gt=0)
        embedding_size: int = Field(128, ge=2, le=4096)
        classifier_weight: float = Field(1.0, ge=0)
        classifier_views: Literal["both", "first"] = "both"
        logit_compensation: bool = True
        prototype_weight: float = Field(0.25, ge=0)
        prototype_norm: Literal["layer", "batch"] = "layer"
        parametric_weight: float = Field(0.25, ge=0)
        parametric_prior: bool = True
        class_averaging: bool = True
        alpha: float = Field(0.05, ge=0)
        queue_size: int = Field(1024, ge=0, le=2**20)
        queue_fill: Literal["fifo", "balanced"] = "fifo"

        @model_validator(mode="after")
        def _classifier_is_trained(self) -> Self:
            if not (self.classifier_weight or self.parametric_weight):
                raise ValueError("classifier_weight and parametric_weight are both 0, so nothing trains the classifier")
            return self

    def build(self) -> None:
        super().build()
        options, width = self.options, self.backbone.width
        self.removes_prior = options.logit_compensation if options.classifier_weight else options.parametric_prior
        if options.prototype_weight or options.parametric_weight:
            self.projector = Projector([width, width, width, options.embedding_size], nn.LayerNorm)
        if options.prototype_weight:
            norm = nn.LayerNorm if options.prototype_norm == "layer" else nn.BatchNorm1d
            self.prototype_projector = Projector([width, width, options.embedding_size], norm)
        if options.parametric_weight:
            lanes = self.classes if options.queue_fill == "balanced" else 1
            if 0 < options.queue_size < lanes:
                raise MedltError(f"method_options.queue_size: {options.queue_size} cannot hold {lanes} classes.")
            self.queue = KeyQueue(options.queue_size, options.embedding_size, lanes)

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        options, logits, labels = self.options, self.classifier(features), batch.labels.repeat(2)
        compensated = logits + self.prior.log()
        rows = len(labels) if options.classifier_views == "both" else len(batch.labels)
        classified = compensated if options.logit_compensation else logits
        total = options.classifier_weight * cross_entropy(classified[:rows], labels[:rows])
        if not (options.prototype_weight or options.parametric_weight):
            return total

        views, view_labels = distributed.gathered(self.projector(features)), distributed.gathered(labels)
        anchors = slice(distributed.rank() * len(labels), (distributed.rank() + 1) * len(labels))

        def against(keys: Tensor, key_labels: Tensor, class_averaged: bool) -> Contrast:
            keys, key_labels = torch.cat([views, keys]), torch.cat([view_labels, key_labels])
            return contrast(keys, key_labels, anchors, self.classes, options.temperature, class_averaged)

        if options.prototype_weight:
            prototypes = self.prototype_projector(self.classifier.weight)
            contrasted = against(prototypes, torch.arange(self.classes, device=labels.device), class_averaged=True)
            total = total + options.prototype_weight * prototype_term(contrasted)
        if options.parametric_weight:
            contrasted = against(self.queue.keys, self.queue.labels, options.class_averaging)
            anchor_logits = compensated if options.parametric_prior else logits
            term = parametric_term(contrasted, anchor_logits, labels, options.alpha)
            total = total + options.parametric_weight * term
            self.queue.push(second_views(views), second_views(view_labels))
        return total


def second_views(rows: Tensor) -> Tensor:
    return rows.unflatten(0, (distributed.world_size(), 2, -1))[:, 1].flatten(0, 1)


class Paco(Bpaco):
    summary = "BPaCo's parametric term alone, to see what the rest adds."
    paper = "Cui et al., ICCV 2021"

    class Options(Bpaco.Options):
        classifier_weight: float = Field(0.0, ge=0)
        prototype_weight: float = Field(0.0, ge=0)
        parametric_weight: float = Field(1.0, ge=0)
        class_averaging: bool = False


class Bcl(Bpaco):
    summary = "BPaCo without the queue: logit compensation and prototypes."
    paper = "Zhu et al., CVPR 2022"

    class Options(Bpaco.Options):
        parametric_weight: float = Field(0.0, ge=0)

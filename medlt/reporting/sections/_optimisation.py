"""How a network was trained, in the sentences of a methods paragraph."""

import re
from collections.abc import Iterator
from pathlib import PureWindowsPath

from medlt.recipe.schema import MUON_RATE, Recipe
from medlt.reporting.results import Results
from medlt.reporting.wording import counted, level

_LOSSES = {
    "ce": "cross-entropy",
    "balanced-softmax": "the balanced softmax loss",
    "logit-adjust": "logit adjustment",
    "focal": "the focal loss",
    "mixup": "cross-entropy and mixup",
    "randaug": "cross-entropy",
    "bpaco": "balanced parametric contrastive learning, BPaCo",
    "crt": "cross-entropy, and then classifier retraining on balanced classes",
    "lws": "cross-entropy, and then learnable weight scaling on balanced classes",
    "asl": "the asymmetric loss",
    "db": "the distribution-balanced loss",
}
_FROM_CLASS_MEANS = ("ldam", "ride", "tade", "tde")  # their heads cannot take the probe's weights
_STEP_DECAY = ("bbn", "ldam", "ride")  # the methods that were published with it
_WITH_SECOND_VIEW = ("bpaco", "paco", "bcl")
_FLIPS = {"none": "", "horizontal": "horizontal flips", "all": "horizontal and vertical flips"}


def optimisation_sentences(results: Results, recipe: Recipe, opening: str, probe: str) -> Iterator[str]:
    yield f"{opening} for {counted(recipe.epochs, 'epoch')} with {_loss(results, recipe)}."
    if recipe.grade_smoothing:
        yield f"Labels were smoothed, with {level(recipe.grade_smoothing)} given to each neighbouring grade."
    yield from _ifl(results, recipe) if recipe.ifl else ()
    yield from _head(recipe, probe)
    yield from _savings(recipe, results.row_noun)
    yield _optimiser(recipe)
    if recipe.optimizer == "muon" and recipe.adapter_rank:
        yield (
            f"The adapters were instead updated by Muon (Jordan et al., 2024), with momentum {recipe.momentum:g}, "
            f"steps scaled as by Liu et al. (2025), and {MUON_RATE} times the backbone's learning rate."
        )
    yield from _augmentation(recipe)
    if results.info.pooling:
        yield "A training step took at most four images of a case, and prediction all of them."


def _loss(results: Results, recipe: Recipe) -> str:
    first = results.recipe and results.recipe.method == recipe.method
    details = [results.info.method_paper] if first and results.info.method_paper else []
    details += [
        f"{name} {value}" for name, value in recipe.method_options.items() if not re.search(r"[/\\]", str(value))
    ]
    named = _LOSSES.get(recipe.method, f"the {PureWindowsPath(recipe.method).name} method")
    return named + (f" ({'; '.join(details)})" if details else "")


def removed_a_shortcut(results: Results) -> bool:
    return any(notice.kind.endswith("shortcut_removed") for notice in results.info.notices)


def _ifl(results: Results, recipe: Recipe) -> Iterator[str]:
    options, removed = recipe.ifl_options, removed_a_shortcut(results)
    text = "Invariant feature learning (Tang et al.) added a centre loss, weighted {:g} and then {:g}"
    yield (
        text.format(*options.weights) + ", and divided by the variance of the batch's features" * options.relative + "."
    )
    sets = "two sets of images found by cross-risk minimisation (Pezeshki et al., ICML 2024)" if removed else ""
    sets = results.info.card.plain_name(options.column) if options.column else sets
    second = f"evened out {sets}" if sets else "favoured the least confident images"
    yield f"Its second environment {second} in each class{', and balanced the classes' * options.balance_classes}."
    if removed:
        yield "The classifier was then fitted again on the trained features, with those groups balanced in each class."
    if removed and results.folds > 1 and not options.column:
        yield "A fold in which no such sets were found favoured the least confident images instead."


def _head(recipe: Recipe, probe: str) -> Iterator[str]:
    """Nothing is said where it is unknown: an earlier run may pass on its head, and a user's method may have any."""
    if recipe.probe not in ("start", "floor") or recipe.init or ":" in recipe.method:
        return
    if recipe.method in _FROM_CLASS_MEANS:
        yield "The classifier started from each class's mean frozen features."
    elif not recipe.follow_ifl_code:  # which leaves the classifier without the probe's bias
        rate = recipe.learning_rate * recipe.probed_head_rate
        yield f"The classifier started from a linear probe on the frozen features ({probe})."
        yield f"Its peak learning rate was {rate:g}."


def _savings(recipe: Recipe, noun: str) -> Iterator[str]:
    if blocks := recipe.trainable_blocks:
        part = "stage" if "convnext" in recipe.backbone else "block"
        yield f"The backbone was frozen below its last {counted(blocks, part)}."
    if rank := recipe.adapter_rank:
        yield f"The backbone was trained through low-rank adapters of rank {rank} (LoRA; Hu et al., ICLR 2022)."
    if views := recipe.cached_views:
        yield f"The frozen part ran once, on up to {counted(views, 'augmented view')} of each image."
    if recipe.patch_dropout:
        kept = f", leaving at least {recipe.min_patches}" if recipe.min_patches > 1 else ""
        yield f"In training, a random {level(recipe.patch_dropout)} of patches was dropped{kept}."
    if (start := recipe.epoch_sizes()[0]) < recipe.image.size:
        yield f"Training images grew from {start} to {recipe.image.size} pixels over the epochs."
    if cap := recipe.max_images_per_class:
        yield f"Each epoch drew at most {counted(cap, noun)} of a class."
    if recipe.min_steps:
        yield f"Epochs were lengthened where needed to reach {counted(recipe.min_steps, 'step')} in all."
    if 1 < recipe.validate_every < recipe.epochs:
        yield f"Only one epoch in {recipe.validate_every}, and the last, was validated."


def _optimiser(recipe: Recipe) -> str:
    momentum = f"momentum {recipe.momentum:g}" if recipe.momentum else "no momentum"
    name, rate = "AdamW" if recipe.optimizer != "sgd" else f"SGD with {momentum}", f"{recipe.learning_rate:g}"
    if recipe.backbone_rate < 1 or recipe.layer_decay < 1:
        rate += f" for the heads and {recipe.learning_rate * recipe.backbone_rate:g} for the backbone"
    if recipe.layer_decay < 1:
        rate += f" (times {recipe.layer_decay:g} for each block below the last)"
    is_stepped = recipe.schedule == "step" or (recipe.schedule == "method" and recipe.method in _STEP_DECAY)
    is_unknown = recipe.schedule == "method" and ":" in recipe.method
    schedule = "the method's own schedule" if is_unknown else "step decay" if is_stepped else "cosine decay"
    warmup = f"linear warm-up over {level(recipe.warmup)} of the steps, " if recipe.warmup else ""
    return (
        f"The optimiser was {name}, with a peak learning rate of {rate}, {warmup}{schedule}, weight decay "
        f"{recipe.weight_decay:g}, batch size {recipe.batch_size} and seed {recipe.seed}."
    )


def _augmentation(recipe: Recipe) -> Iterator[str]:
    augment, has_second = recipe.augment, recipe.method in _WITH_SECOND_VIEW
    used = {
        f"crops of at least {level(augment.crop_scale)} of the image": augment.crop_scale < 1,
        _FLIPS[augment.flip]: augment.flip != "none",
        f"rotations of up to {augment.rotate:g} degrees": augment.rotate,
        f"colour jitter of {augment.colour:g}": augment.colour,
        f"hue jitter of {augment.hue:g}": augment.hue,
        "RandAugment": augment.randaugment or recipe.method == "randaug",
        f"greyscale for {level(augment.second_view_grey)} of second views": has_second and augment.second_view_grey,
        f"blur for {level(augment.second_view_blur)} of second views": has_second and augment.second_view_blur,
    }
    if named := [name for name, applies in used.items() if applies]:
        yield f"Random augmentation used {', '.join(named)}."

"""How a model was trained, in the sentences of a methods paragraph. A setting that is off gets no words."""

from collections.abc import Iterator
from pathlib import PureWindowsPath

from medlt.recipe.schema import PROBE, Recipe
from medlt.reporting.results import Results
from medlt.reporting.wording import counted, level

_OPTIMIZERS = {"adamw": "AdamW", "sgd": "SGD with momentum"}
_SCHEDULES = {"cosine": "a cosine schedule", "step": "a step schedule", "method": "the method's own schedule"}
_FLIPS = {"none": "", "horizontal": "horizontal flips", "all": "horizontal and vertical flips"}
_POOLINGS = {"attention": "gated attention (Ilse et al.)", "mean": "their mean", "max": "their maximum"}
_PROBE = "a linear probe (a class-balanced, L2-regularised logistic regression)"
_CHOICES = {
    "validation": "Of the epochs with every part of the method at work, the one with the lowest class-balanced "
    "validation log loss was kept",
    "last": "The last epoch was kept",
}


def training_sentences(results: Results, recipe: Recipe) -> list[str]:
    if recipe.method == PROBE:
        return [
            f"{_backbone(recipe)} was frozen at {starting_weights(recipe)}, and {_PROBE} was fitted to its features.",
            *_pooling(results, recipe),
        ]
    sentences = [
        _network(results, recipe),
        *_pooling(results, recipe),
        _optimiser(recipe),
        *_savings(recipe),
        _augmentation(recipe),
    ]
    sentences += _probe(results, recipe)
    for way, sentence in _CHOICES.items():
        if own := [model for model in results.info.models if model.chosen_by == way and not model.kept_probe]:
            epochs = (f"epoch {m.epoch}" + (f" in fold {m.fold}" if m.fold else "") for m in own)
            is_ensemble = results.info.source and results.info.source.folds > 1  # it records only one fold's epoch
            sentences.append(f"{sentence}." if is_ensemble else f"{sentence} ({', '.join(epochs)}).")
    return [sentence for sentence in sentences if sentence]


def _backbone(recipe: Recipe) -> str:
    """One from a local folder goes by that folder's name, since the paragraph holds no path."""
    path = PureWindowsPath(recipe.backbone)  # which reads either kind of slash
    name = path.name if path.root or len(path.parts) > 2 else recipe.backbone
    return f"A {name} network with {'×'.join(map(str, recipe.image.input_shape[1:]))} input"


def starting_weights(recipe: Recipe) -> str:
    if recipe.init:
        return "the weights of an earlier run"
    return "weights from a file" if recipe.weights else "pretrained weights" if recipe.pretrained else "random weights"


def _network(results: Results, recipe: Recipe) -> str:
    paper = f" ({results.info.method_paper})" if results.info.method_paper else ""
    column = results.info.card.plain_name(recipe.ifl_options.column or "")
    cap, history = recipe.max_images_per_class, results.run.read_history()
    second_stage = int(history["epoch"].max()) - recipe.epochs if len(history) else 0
    text = f"{_backbone(recipe)} was trained from {starting_weights(recipe)} with the {recipe.method} method{paper}"
    if recipe.ifl:
        text += " and invariant feature learning"
        text += (
            ", its centre loss divided by the variance of the batch's features," if recipe.ifl_options.relative else ""
        )
        text += f" (its second environment evened out {column} in each class)" if column else ""
    text += f" for {counted(recipe.epochs, 'epoch')}"
    text += f" of at most {counted(cap, results.row_noun)} per class" if cap else ""
    text += f", and {second_stage} more in the method's second stage." if second_stage > 0 else "."
    if any(notice.kind.endswith("shortcut_removed") for notice in results.info.notices):
        sets = column or "two sets of images, found by cross-risk minimisation (Pezeshki et al., ICML 2024),"
        text += f" The classifier was then fitted again on the trained features, with {sets} balanced in each class."
    if recipe.min_steps:
        text += f" Short epochs repeated their draw to reach {counted(recipe.min_steps, 'step')}."
    return text


def _pooling(results: Results, recipe: Recipe) -> Iterator[str]:
    if not (pooling := results.info.pooling):
        return
    if slices := recipe.image.slices:
        yield f"Each volume was resampled to {counted(slices, 'slice')}, which were taken as the images of one case."
    kinds = {_POOLINGS[own.pooling.kind] for model in results.info.models for own in model.members if own.pooling}
    known = [name for name, is_known in (("view", pooling.views[1:]), ("position", slices)) if is_known]
    places = f", with each image's {' and '.join(known)}" if known else ""
    yield f"A case's image features were pooled by {' or '.join(sorted(kinds))}, as chosen on validation data{places}."
    if recipe.epochs:
        yield "A training step took up to four images of a case: the initially heaviest, and others at random."


def _probe(results: Results, recipe: Recipe) -> Iterator[str]:
    if recipe.probe != "none":
        yield f"The head started from {_PROBE} on the frozen features."
    if recipe.probe == "floor":
        yield "That probe was to be kept unless training beat its validation log loss by over one standard error."
    if results.probes_in_place:
        yield f"The linear probe was kept in place of the {recipe.method} model{results.probe_folds}."


def _optimiser(recipe: Recipe) -> str:
    rate = f"a peak learning rate of {recipe.learning_rate:g}"
    if recipe.backbone_rate < 1 or recipe.layer_decay < 1:
        rate += f" for the heads and {recipe.learning_rate * recipe.backbone_rate:g} for the backbone"
    if recipe.layer_decay < 1:
        rate += f" (times {recipe.layer_decay:g} for each block below the last)"
    return (
        f"The optimiser was {_OPTIMIZERS[recipe.optimizer]}, with {rate}, {_SCHEDULES[recipe.schedule]}, weight decay "
        f"{recipe.weight_decay:g}, batch size {recipe.batch_size} and seed {recipe.seed}."
    )


def _savings(recipe: Recipe) -> list[str]:
    sentences = []
    if blocks := recipe.trainable_blocks:
        sentences.append(f"The backbone was frozen below its last {counted(blocks, 'block')}.")
    if rank := recipe.adapter_rank:
        sentences.append(f"The blocks' weight matrices were trained through low-rank updates (LoRA) of rank {rank}.")
    if views := recipe.cached_views:
        sentences.append(f"The frozen part ran once, on up to {counted(views, 'augmented view')} of each image.")
    if recipe.patch_dropout:
        kept = f", leaving at least {recipe.min_patches}" if recipe.min_patches > 1 else ""
        share = level(recipe.patch_dropout)
        sentences.append(f"While the backbone trained, a random {share} of patches was hidden{kept}.")
    if recipe.validate_every > 1:
        sentences.append(f"Only one epoch in {recipe.validate_every}, and the last, was validated and could be kept.")
    return sentences


def _augmentation(recipe: Recipe) -> str:
    augment = recipe.augment
    used = {
        f"crops of at least {level(augment.crop_scale)} of the image": augment.crop_scale < 1,
        _FLIPS[augment.flip]: augment.flip != "none",
        f"rotations of up to {augment.rotate:g} degrees": augment.rotate,
        "colour jitter": augment.colour or augment.hue,
        "RandAugment": augment.randaugment or recipe.method == "randaug",
    }
    named = [name for name, applies in used.items() if applies]
    return f"Random augmentation used {', '.join(named)}." if named else ""

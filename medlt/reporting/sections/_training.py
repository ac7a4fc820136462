"""How a model was trained, in the sentences of a methods paragraph. A setting that is off gets no words."""

from medlt.recipe.schema import Recipe
from medlt.reporting.results import Results
from medlt.reporting.wording import counted, level

_OPTIMIZERS = {"adamw": "AdamW", "sgd": "SGD with momentum"}
_SCHEDULES = {"cosine": "a cosine schedule", "step": "a step schedule", "method": "the method's own schedule"}
_FLIPS = {"none": "", "horizontal": "horizontal flips", "all": "horizontal and vertical flips"}
_CHOICES = {
    "validation": "Of the epochs with every part of the method at work, the one with the lowest class-balanced "
    "validation log loss was kept",
    "last": "The last epoch was kept",
}


def training_sentences(results: Results, recipe: Recipe) -> list[str]:
    sentences = [_network(results, recipe), _optimiser(recipe), *_savings(recipe), _augmentation(recipe)]
    for way, sentence in _CHOICES.items():
        if own := [model for model in results.info.models if model.chosen_by == way]:
            epochs = (f"epoch {m.epoch}" + (f" in fold {m.fold}" if m.fold else "") for m in own)
            sentences.append(f"{sentence} ({', '.join(epochs)}).")
    return [sentence for sentence in sentences if sentence]


def _network(results: Results, recipe: Recipe) -> str:
    start = "weights from a file" if recipe.weights else "pretrained weights" if recipe.pretrained else "random weights"
    shape = recipe.image.spatial_shape
    paper = f" ({results.info.method_paper})" if results.info.method_paper else ""
    cap, history = recipe.max_images_per_class, results.run.read_history()
    second_stage = int(history["epoch"].max()) - recipe.epochs if len(history) else 0
    return (
        f"A {recipe.backbone} network with {'×'.join(map(str, shape))} input was trained from {start} with the "
        f"{recipe.method} method{paper}"
        + (" and invariant feature learning" if recipe.ifl else "")
        + f" for {counted(recipe.epochs, 'epoch')}"
        + (f" of at most {counted(cap, 'image')} per class" if cap else "")
        + (f", and {second_stage} more in the method's second stage." if second_stage > 0 else ".")
    )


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
    if views := recipe.cached_views:
        sentences.append(f"The frozen part ran once, on up to {counted(views, 'augmented view')} of each image.")
    if recipe.patch_dropout:
        sentences.append(f"While the backbone trained, a random {level(recipe.patch_dropout)} of patches was hidden.")
    if recipe.validate_every > 1:
        sentences.append(f"Only one epoch in {recipe.validate_every}, and the last, was validated and could be kept.")
    if recipe.freeze_batch_norm:
        sentences.append("Batch normalisation was frozen.")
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

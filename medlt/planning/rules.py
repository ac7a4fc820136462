"""Every rule by which one setting follows from another, or from the data. Each says what it decided."""

from typing import Any, NamedTuple

from medlt.backbones.factory import BackboneFacts, describe_backbone, is_pretrained_on_volumes
from medlt.backbones.volume_networks import VOLUME_BACKBONES
from medlt.planning.layers import SettingLayers
from medlt.recipe.schema import PROBE

# The general recipes are made for a pretrained transformer. These amounts suit any other network.
WITHOUT_A_TRANSFORMER: dict[str, dict[str, Any]] = {
    "quick": {"backbone": "resnet18", "image.size": 112, "epochs": 8, "validate_every": 1}
    | {"max_images_per_class": 700, "augment.crop_scale": 0.7, "augment.colour": 0.1},
    "standard": {"backbone": "resnet50", "epochs": 40, "learning_rate": 0.0005, "weight_decay": 0.05},
    "frozen": {"backbone": "resnet18", "backbone_rate": 1, "layer_decay": 1},
    "probe": {"backbone": "resnet18", "image.size": 112},
}
_MANY_IMAGES, _SIZE_FOR_MANY = 5_000, 168
_BLOCKS_AFTER_A_CACHE = 4
_MOST_SLICES, _CASES_IN_A_BATCH = 32, 16


class DataFacts(NamedTuple):
    images: int = 0
    volumes: bool = False
    task: str | None = None
    depth: int = 1  # of a usual volume
    files: float = 0  # in a usual case; 0 where rows are not cases of several files
    ordinal: bool = False


def apply_rules(settings: SettingLayers, data: DataFacts) -> None:
    _cases(settings, data)
    slices = settings["image.slices"] if data.volumes and isinstance(settings["image.slices"], int) else 0
    pictures = round(data.images * (data.files or 1) * (slices or 1))
    data = data._replace(images=pictures, volumes=data.volumes and not slices)  # slices are pictures like any other
    _weights(settings, data)
    _network(settings, data)
    _length(settings)
    _split(settings)
    if data.ordinal:
        settings.decide({"decision_rule": "ordinal"}, "Grades have an order, which the answer should respect")


def _cases(settings: SettingLayers, data: DataFacts) -> None:
    if data.volumes and not _asks_for_a_3d_network(settings):
        settings.decide({"image.slices": min(data.depth, _MOST_SLICES)}, "Each volume is a case of slices")
    if data.files or (data.volumes and settings["image.slices"]):
        settings.decide({"batch_size": _CASES_IN_A_BATCH}, "A batch counts cases, which bring several images each")
        settings.force({"cached_views": 0} if settings["cached_views"] else {}, "A step draws a case's images afresh")


def _asks_for_a_3d_network(settings: SettingLayers) -> bool:
    """Most of their names also name a 2D network, which is taken unless a volume's size or weights are given."""
    name = str(settings["backbone"])
    may_be_3d = name in VOLUME_BACKBONES or not settings.is_stated("backbone")
    is_only_3d = name == "resnet10" or is_pretrained_on_volumes(name)
    return is_only_3d or (may_be_3d and bool(settings.is_stated("image.volume_size") or settings["weights"]))


def _weights(settings: SettingLayers, data: DataFacts) -> None:
    has_own = settings["weights"] or settings["init"]
    if data.volumes and settings["pretrained"] and not (has_own or is_pretrained_on_volumes(str(settings["backbone"]))):
        why = "A 3D network trains from scratch, unless you add --backbone medicalnet-resnet10"
        settings.force({"pretrained": False, "probe": "none"}, why)
    if not (settings["pretrained"] or has_own):
        settings.decide({"probe": "none"}, "A network with random weights gives no useful probe", cause="pretrained")


def _network(settings: SettingLayers, data: DataFacts) -> None:
    from_scratch, backbone = not (settings["pretrained"] or settings["weights"]), _described(settings)
    if from_scratch or data.volumes or not backbone.takes_adapters:
        why = "This is no pretrained vision transformer" if backbone.family else "This network is of no known family"
        why += ", so it gets no adapters" if settings["trainable_blocks"] else ", so it is trained whole"
        suited = WITHOUT_A_TRANSFORMER.get(str(settings.base_name), {})
        settings.decide(suited | {"adapter_rank": 0, "patch_dropout": 0}, why, cause="backbone")
        backbone = _described(settings) if not settings.is_stated("backbone") else backbone
    elif not backbone.takes_patch_dropout:
        settings.decide({"patch_dropout": 0}, "This backbone needs all of an image's patches", cause="backbone")
    if settings.is_open("backbone_config", cause="backbone") or backbone.config != "{}":
        settings.values["backbone_config"] = backbone.config
    if settings["cached_views"] and settings["adapter_rank"]:
        settings.decide({"trainable_blocks": _BLOCKS_AFTER_A_CACHE}, "Cached views need frozen blocks", "cached_views")
    if settings["start_size"] and (backbone.patch_size or data.volumes or settings["cached_views"]):
        settings.force({"start_size": None}, "Images can grow only for a convolutional network that takes their pixels")
    if not data.volumes:
        _size(settings, backbone, data)


def _described(settings: SettingLayers) -> BackboneFacts:
    stored = None if settings.is_open("backbone_config", cause="backbone") else settings["backbone_config"] or "{}"
    return describe_backbone(str(settings["backbone"]), stored)


def _size(settings: SettingLayers, backbone: BackboneFacts, data: DataFacts) -> None:
    if backbone.native_size and (settings["pretrained"] or settings["weights"]):
        settings.decide({"image.size": backbone.native_size}, "The backbone was trained at its own size")
    elif data.images > _MANY_IMAGES and settings.base_name in ("quick", "probe") and settings["image.size"] == 224:
        settings.decide({"image.size": _SIZE_FOR_MANY}, f"With over {_MANY_IMAGES:,} images, smaller ones save time")
    if (patch := backbone.patch_size) and isinstance(size := settings["image.size"], int) and size >= 16:
        whole = max(round(size / patch), 2) * patch
        settings.force({"image.size": whole} if whole != size else {}, "An image must be a whole number of patches")


def _length(settings: SettingLayers) -> None:
    if settings["method"] == PROBE:
        settings.decide({"epochs": 0}, "The linear probe trains no network", cause="method")
    elif settings.is_stated("epochs"):
        settings.decide({"min_steps": 0}, "The epochs are given, so short ones are not lengthened", cause="epochs")
    settings.decide({"grade_smoothing": 0}, "The recipe's smoothing is for another method", cause="method")
    options = [name for name in settings.values if name.startswith("method_options.")]
    foreign = [name for name in options if settings.is_open(name, cause="method")]
    for name in foreign:
        del settings.values[name]
    if foreign:
        settings.say("The recipe's method_options are for another method, and are left out.")


def _split(settings: SettingLayers) -> None:
    if settings["split.hold_out"]:
        settings.decide({"split.folds": 1}, "The held-out images are the test set", cause="split.hold_out")
    if settings["split.protocol"] and settings["split.folds"] != 1:
        settings.force({"split.folds": 1}, "A protocol makes one split")
    is_tuning = not (settings["score_test"] or settings["split.from_run"])
    if is_tuning and settings["split.folds"] != 1:
        why = "Folds that are used for tuning leave the test split out"
        settings.decide({"split.keep_test": True}, why, cause="score_test")

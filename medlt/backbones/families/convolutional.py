"""Convolutional networks, which have no patches and are trained whole."""

from medlt.backbones.family import Family

FAMILY = Family(
    name="convolutional",
    timm_names=("resnet.*", "resnetv2.*", "convnext.*", "densenet.*", "efficientnet.*", "mobilenetv3.*", "regnet.*"),
    transformers_types=("resnet", "bit", "convnext", "convnextv2", "dinov3_convnext", "efficientnet", "regnet"),
)

"""The plain vision transformer (Dosovitskiy et al., ICLR 2021): also DeiT, MAE, CLIP, RETFound, UNI and Virchow."""

from medlt.backbones.family import Family, linear_layers

FAMILY = Family(
    name="ViT",
    timm_names=("vision_transformer.*", "deit.*"),
    transformers_types=("vit", "vit_mae", "vit_msn", "deit", "ijepa", "clip_vision_model"),
    blocks=("blocks", "layer", "layers"),
    adaptable=linear_layers,
    positions="added",
    pooling="default",
)

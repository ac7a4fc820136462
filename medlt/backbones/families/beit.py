"""BEiT and BEiT v2 (Bao et al., ICLR 2022)."""

from medlt.backbones.family import Family, linear_layers_with_packed_qkv

FAMILY = Family(
    name="BEiT",
    timm_names=("beit.*",),
    transformers_types=("beit",),
    blocks=("blocks", "layer", "layers"),
    adaptable=linear_layers_with_packed_qkv,
    positions="relative",  # a bias for each pair of patches, so none can be dropped
    pooling="own",  # most of them normalise only after averaging the patches
)

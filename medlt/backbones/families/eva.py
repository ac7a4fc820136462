"""EVA and EVA-02 (Fang et al., 2023), and the other rotary transformers that timm builds with the same class."""

from medlt.backbones.family import Family, linear_layers_with_packed_qkv

FAMILY = Family(
    name="EVA",
    timm_names=("eva.*",),
    blocks=("blocks",),
    adaptable=linear_layers_with_packed_qkv,
    positions="rotary",
    pooling="own",  # most of them normalise only after averaging the patches
)

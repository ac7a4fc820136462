"""DINOv3's vision transformers (Siméoni et al., 2025)."""

from medlt.backbones.family import Family, linear_layers_with_packed_qkv

FAMILY = Family(
    name="DINOv3",
    timm_names=("eva.*_dinov3*",),
    transformers_types=("dinov3_vit",),
    blocks=("blocks", "layer"),
    adaptable=linear_layers_with_packed_qkv,
    positions="rotary",
    pooling="tokens",  # timm would average the patches, and lose the class token
    size=224,  # timm lists 256, but it was pretrained at several sizes
    timm_options={"dynamic_img_size": False},  # or every step would copy the positions from the CPU
)

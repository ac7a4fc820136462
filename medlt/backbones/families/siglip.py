"""SigLIP's image tower (Zhai et al., ICCV 2023), as in MedSigLIP."""

from medlt.backbones.family import Family, linear_layers

FAMILY = Family(
    name="SigLIP",
    timm_names=("vision_transformer.*_siglip_*",),
    transformers_types=("siglip_vision_model",),
    blocks=("blocks", "layers"),
    adaptable=linear_layers,
    positions="added",
    pooling="own",  # it has no class token, and a pretrained attention layer pools the patches
)

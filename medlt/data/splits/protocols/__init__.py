"""The generalised long-tail protocols of Tang et al. (ECCV 2022): `clt`, `alt` and `glt`."""

from medlt.data.splits.protocols.drawing import apply_protocol

__all__ = ["apply_protocol"]

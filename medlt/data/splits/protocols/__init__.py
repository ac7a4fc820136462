"""The generalised long-tail protocols of Tang et al. (ECCV 2022): `clt`, `alt` and `glt`."""

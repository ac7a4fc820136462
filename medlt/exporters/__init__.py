"""A trained model for use without medlt. A package named `export` would hide the function `medlt.export`."""

"""Runs that train nothing: a model evaluated or calibrated on other data, or another tool's probabilities."""

"""The settings of a run and the data card, validated."""

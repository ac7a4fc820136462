"""One document for a development run, its external evaluations and its recalibrations."""

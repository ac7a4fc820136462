"""Figures computed from a run's predictions. Imports neither torch nor MONAI."""

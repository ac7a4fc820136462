"""A run's figures as terminal, HTML, spreadsheet and paper output. Imports neither torch nor MONAI."""

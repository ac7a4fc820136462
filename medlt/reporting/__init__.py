"""Those figures as terminal, HTML and spreadsheet output. Imports neither torch nor MONAI."""

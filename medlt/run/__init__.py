"""The run folder: its files, their schema and its migrations."""

"""From files on disk to a checked, split and cached image set."""

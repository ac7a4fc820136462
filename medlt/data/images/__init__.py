"""Image files, decoded once into a cache."""

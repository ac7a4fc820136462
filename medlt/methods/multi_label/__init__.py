"""The methods for images with any number of findings."""

"""What a label is. Only a task knows how many labels an image has."""

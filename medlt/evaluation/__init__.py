"""A run that scores a trained model on other data, or another tool's probabilities."""

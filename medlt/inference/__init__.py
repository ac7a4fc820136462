"""Using a finished run: prediction, saliency, external validation and export."""

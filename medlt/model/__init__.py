"""A finished model: its scorer, embeddings, novelty and saliency."""

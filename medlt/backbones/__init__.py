"""Networks from images to features: their families, published weights and adapters."""

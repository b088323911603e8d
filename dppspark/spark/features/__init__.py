"""Item features from embeddings, tags, text and numbers, alone or together."""

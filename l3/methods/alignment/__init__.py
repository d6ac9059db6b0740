"""These methods make the embeddings of two domains alike, as DANN and CORAL do."""

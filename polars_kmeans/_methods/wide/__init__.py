"""The search for wide rows, such as embeddings. It works on a sample with a byte for each value."""

"""k-means under limits on the size of each cluster."""

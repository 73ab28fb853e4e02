"""Short conditions that describe clusters, from a small decision tree."""

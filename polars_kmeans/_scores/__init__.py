"""Distances between rows, and scores of a labelling."""

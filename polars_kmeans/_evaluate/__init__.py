"""Measures and descriptions of a clustering."""

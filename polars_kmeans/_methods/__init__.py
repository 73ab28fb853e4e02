"""The ways to find centres among points."""

"""From a frame's columns to points: selection, encoding and scaling."""

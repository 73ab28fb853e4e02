"""From numbers to points: the recipe and its steps."""

"""The page that tells a whole analysis."""

"""Which columns are used, and how each becomes numbers."""

"""The verbs that users call: signatures and docstrings."""

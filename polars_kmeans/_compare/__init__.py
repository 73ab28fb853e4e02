"""One labelling against another."""

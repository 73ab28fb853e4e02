"""One file a chart: summarise the rows, then draw the summary."""

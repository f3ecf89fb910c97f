"""Where documents came from: for one URI, and as a graph of flows, steps and datasets."""

"""The job history: requests, checkpoints, rejects, and the documents derived from them."""

"""MLCP's command lines, translated into the requests that the native commands make."""

"""Files to records. A module per format cuts a file into pieces and reads a piece."""

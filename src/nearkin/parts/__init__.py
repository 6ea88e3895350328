"""The rows of an index, held as a few fixed parts so that they can change without a rebuild."""

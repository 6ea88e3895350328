"""The tests mirror the package, and share the oracle."""

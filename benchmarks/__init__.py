"""Nearkin timed against its peers. docs/benchmarks.md gives the method and the commands."""

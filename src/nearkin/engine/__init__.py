"""The search engine: cheap filters with proven bounds, then one exact distance.

docs/architecture.md gives the design and the proofs.
"""

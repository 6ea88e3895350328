"""Measurements that are no race against a peer. Each module here has `measure`, giving Markdown."""

NAMES = ("arithmetic", "threads", "scaling", "changing", "startup")

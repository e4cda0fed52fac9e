"""Batch jobs whose request and whose command do not go together."""

"""Batch arithmetic."""

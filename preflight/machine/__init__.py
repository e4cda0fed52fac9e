"""Probes of this host, and declared targets."""

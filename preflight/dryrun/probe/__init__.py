"""Loaded by each Python of the user's command. preflight may be absent there: it needs only Python 3.8 and torch."""

"""Follows a shell script without running any of it. What only running could tell stays unknown."""

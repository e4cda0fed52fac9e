"""The child. It runs in the job's Python, where preflight may be absent: it imports only torch and its own modules."""

"""Results as text, JSON, SARIF and annotations."""

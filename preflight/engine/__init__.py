"""Settings, discovery, loading rules and running them."""

"""Rules that only one framework needs, a module each. They read `run.keys(...)`."""

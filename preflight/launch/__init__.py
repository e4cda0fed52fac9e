"""Commands to jobs: the config, the environment and the number of processes."""

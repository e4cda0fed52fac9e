"""The dry run: a stand-in transformer trains a few steps in a child process, which the parent watches."""

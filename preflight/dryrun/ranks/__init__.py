"""The dry run when a launcher starts it once a rank."""

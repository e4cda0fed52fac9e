"""What a dry run measured."""

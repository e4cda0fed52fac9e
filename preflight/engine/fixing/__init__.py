"""`--fix`: from what a rule wants, to text, to a trial in memory, to the files."""

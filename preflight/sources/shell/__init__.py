"""Shell text to statements. tree-sitter finds their structure, and `lexer` the words of each command."""

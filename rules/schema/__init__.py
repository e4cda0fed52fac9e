"""Keys and values against what the installed framework takes."""

"""Writing to the terminal and to report files, for every command."""

"""One function per command. Each takes paths or objects and returns data; `cli/` only parses and prints."""

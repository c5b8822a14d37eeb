"""What the build does with the C that mypyc writes. docs/development.md explains it. None of this is installed."""

"""One module per command, each exposing `command`. Heavy imports happen inside the command."""

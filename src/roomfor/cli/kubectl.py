"""`kubectl roomfor`: the same commands, reading Kubernetes unless another source is named."""

import sys

from roomfor.cli.main import main as roomfor

_OTHER_SOURCES = {"--file", "--yarn", "--server"}


def main() -> None:
    arguments = sys.argv[1:]
    elsewhere = any(argument.partition("=")[0] in _OTHER_SOURCES for argument in arguments)
    defaults = {} if elsewhere else {command: {"kube": True} for command in arguments[:1]}
    roomfor(arguments, prog_name="kubectl roomfor", default_map=defaults)

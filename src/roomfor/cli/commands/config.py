"""roomfor config"""

import click

from roomfor.cli.options import json_option, show


@click.group("config")
def command() -> None:
    """Check a cluster config."""


@command.command("check")
@click.argument("path", metavar="FILE")
@json_option
def check(path: str, as_json: bool) -> None:
    """Validate a config, and show each node type and where its figures came from.

    FILE is Ray's cluster YAML, or a KubeRay manifest. For AWS, the sizes of instance types come from EC2.

    \b
    Examples:
      roomfor config check cluster.yaml
      kubectl get raycluster NAME -o yaml | roomfor config check -
    """
    from roomfor import config
    from roomfor.views import config as view

    show(view.answer(config.load(path)), as_json, view.text)

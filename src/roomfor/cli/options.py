"""Flags and steps that the commands share."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

from roomfor.errors import InputError
from roomfor.runtime.sources import SourceChoice
from roomfor.views.answer import Answer, to_json

AnswerType = TypeVar("AnswerType", bound=Answer)
Decorator = Callable[[Callable[..., None]], Callable[..., None]]

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of text.")
verbose_option = click.option("-v", "--verbose", is_flag=True, help="Show everything.")
config_option = click.option(
    "--config", "config_path", metavar="FILE", help="Take node types, prices and limits from this cluster config."
)
root_option = click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default="/",
    help="Read proc and sys under this folder, for a host that is mounted into a container.",
)


def _one_cluster(flag: str, metavar: str, help_text: str) -> Decorator:
    """click would keep the last of several values in silence."""

    def only_value(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> str | None:
        if len(set(values)) > 1:
            raise InputError(f"{flag} is given {len(values)} times, but roomfor reads one cluster at a time.")
        return values[0] if values else None

    return click.option(flag, metavar=metavar, multiple=True, callback=only_value, help=help_text)


ray_option = _one_cluster("--ray", "HOST:PORT", "A Ray head's GCS. Default: RAY_ADDRESS, then a Ray on this machine.")

_SOURCE_OPTIONS = (
    ray_option,
    click.option("--kube", is_flag=True, help="Kubernetes, from your kubeconfig or the pod's account."),
    _one_cluster("--context", "NAME", "The kubeconfig context."),
    _one_cluster("--kubeconfig", "FILE", "The kubeconfig. Default: KUBECONFIG, then ~/.kube/config."),
    click.option(
        "-n", "--namespace", "namespaces", metavar="NAME", multiple=True, help="Show only these namespaces' work."
    ),
    click.option("-A", "--all-namespaces", is_flag=True, help="Every namespace, which is the default. Overrides -n."),
    click.option("--user-label", metavar="KEY", help="The label of a pod that names its user."),
    click.option("--yarn", metavar="URL", multiple=True, help="A YARN ResourceManager. Repeat it for a standby."),
    click.option("--yarn-user", metavar="NAME", help="Sent as user.name, for simple authentication."),
    click.option("--yarn-ca", metavar="FILE", help="The private CA that signed the ResourceManager's certificate."),
    click.option("--yarn-kerberos", is_flag=True, help="Authenticate with your Kerberos ticket."),
    click.option("--slurm", is_flag=True, help="Slurm, through its commands. The default where they are, and no Ray."),
    click.option("--slurm-url", metavar="URL", help="Slurm, through slurmrestd. The token goes in SLURM_JWT."),
    click.option(
        "--file",
        "files",
        metavar="PATH",
        multiple=True,
        help="A snapshot, or saved output of kubectl, YARN or Slurm. May repeat or be a folder; - is standard input.",
    ),
    _one_cluster("--server", "URL", "A running `roomfor serve` or `roomfor autoscale`. Default: ROOMFOR_SERVER."),
    _one_cluster("--prometheus", "URL", "A Prometheus with DCGM's metrics, from which to learn which GPUs are idle."),
)


def flag_group(name: str, kind: Any, options: Sequence[Decorator]) -> Decorator:
    """Adds the options, and hands them to the command as one argument, `name`, of the dataclass `kind`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def grouped(**arguments: Any) -> None:
            group = kind(**{field.name: arguments.pop(field.name) for field in fields(kind)})
            command(**{name: group}, **arguments)

        wrapped: Callable[..., None] = grouped
        for option in reversed(options):
            wrapped = option(wrapped)
        return wrapped

    return decorate


cluster_options = flag_group("choice", SourceChoice, _SOURCE_OPTIONS)


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    """For a command that may ask ROOMFOR_SERVER. A server may not, since it could be asking itself."""

    @functools.wraps(command)
    def with_default(choice: SourceChoice, **arguments: Any) -> None:
        command(choice=choice if arguments.get("history") else choice.or_default_server(), **arguments)

    return cluster_options(with_default)


def show(answer: AnswerType, as_json: bool, text: Callable[[AnswerType], str]) -> None:
    click.echo(to_json(answer) if as_json else text(answer))

"""The EC2 client, and the calls and shapes that several parts share."""

import threading
from collections.abc import Iterator, Mapping
from typing import Any

from roomfor.errors import MissingExtraError

try:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError as BotoCoreError
    from botocore.exceptions import ClientError as ClientError
except ImportError as error:
    raise MissingExtraError("The AWS provider", "aws") from error

AWS_ERRORS = (BotoCoreError, ClientError)
CLUSTER_TAG = "ray-cluster-name"
_ONE_AT_A_TIME = threading.Lock()  # boto3's clients are safe in threads, but making them is not
Described = Mapping[str, Any]  # one instance, as DescribeInstances gives it


def client(provider: Mapping[str, Any], service: str = "ec2", *, attempts: int = 3, region: str | None = None) -> Any:
    """`provider` is that section of Ray's YAML."""
    config = Config(connect_timeout=5, read_timeout=20, retries={"mode": "standard", "total_max_attempts": attempts})
    with _ONE_AT_A_TIME:
        return boto3.client(
            service, region or provider["region"], config=config, **provider.get("aws_credentials") or {}
        )


def cause(error: Exception) -> str:
    if isinstance(error, ClientError):
        details = error.response.get("Error", {})
        return f"{details.get('Code')}: {str(details.get('Message'))[:300].rstrip('.')}"
    return " ".join(str(error).partition(", value: ")[0].split())[:300]  # a rejected value may be a secret


def instances(ec2: Any, tags: Mapping[str, str]) -> Iterator[Described]:
    filters = as_filters({f"tag:{key}": value for key, value in tags.items()})
    pages = ec2.get_paginator("describe_instances").paginate(Filters=filters, MaxResults=1000)
    # A filter takes * and ? as wildcards, so a match is not yet proof that the machine is ours.
    return (each for each in pages.search("Reservations[].Instances[]") if tags.items() <= tags_of(each).items())


def with_version(template: Mapping[str, Any]) -> dict[str, Any]:
    """YAML reads an unquoted version as a number, and EC2 takes only text."""
    return {**template, "Version": str(template.get("Version", "$Default"))}


def template_data(ec2: Any, template: Mapping[str, Any]) -> dict[str, Any]:
    names = with_version(template)
    versions = [names.pop("Version")]
    found = ec2.describe_launch_template_versions(**names, Versions=versions)["LaunchTemplateVersions"]
    return next((each["LaunchTemplateData"] for each in found), {})


def tags_of(tagged: Mapping[str, Any]) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in tagged.get("Tags", ())}


def as_tags(tags: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def as_filters(wanted: Mapping[str, str]) -> list[dict[str, Any]]:
    return [{"Name": name, "Values": [value]} for name, value in wanted.items()]

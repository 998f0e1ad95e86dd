"""What EC2 says of instance types, and what they cost. Answers are cached on disk."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from roomfor.errors import RoomforError
from roomfor.masking import mask
from roomfor.providers.aws.ec2 import AWS_ERRORS, BotoCoreError, cause, client, template_data, with_version

_CACHE_VERSION = 1
_HOUR = 3600.0
_SPEC_FIELDS = ("VCpuInfo", "MemoryInfo", "GpuInfo", "NeuronInfo")
_TEMPLATE_FIELDS = ("InstanceType", "InstanceMarketOptions", "NetworkInterfaces", "Placement")  # user data is secret


class CatalogError(RoomforError):
    pass


class Catalog:
    def __init__(self, provider: Mapping[str, Any]) -> None:
        self._provider, self._region = provider, provider["region"]
        try:
            self._ec2 = client(provider, attempts=2)
        except (BotoCoreError, ValueError, TypeError) as error:
            raise CatalogError(mask(cause(error))) from None
        self._broken: dict[str, str] = {}
        self._path = Path(
            os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "roomfor", f"ec2-{self._region}.json"
        )
        self._header = {"version": _CACHE_VERSION, "endpoint": self._ec2.meta.endpoint_url}
        self._answers: dict[str, Any] = {}
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            saved = json.loads(self._path.read_bytes())
            self._answers = saved["answers"] if saved["header"] == self._header else {}

    def problem_with(self, question: str) -> str | None:
        """Why AWS did not answer, for "spot" or "on-demand" prices. An old answer may have been given instead."""
        return self._broken.get(question)

    def specification(self, instance_type: str) -> Mapping[str, Any] | None:
        """None if the region does not offer it."""

        def ask() -> Any:
            # A filter, unlike the InstanceTypes parameter, takes an unknown name without an error.
            filters = [{"Name": "instance-type", "Values": [instance_type]}]
            pages = self._ec2.get_paginator("describe_instance_types").paginate(Filters=filters)
            found = next(
                (each for each in pages.search("InstanceTypes") if each["InstanceType"] == instance_type), None
            )
            return found and {key: found[key] for key in _SPEC_FIELDS if key in found}

        answer: Mapping[str, Any] | None = self._cached("specification", instance_type, 30 * 24 * _HOUR, ask)
        return answer

    def template(self, template: Mapping[str, Any]) -> dict[str, Any]:
        """What a launch template says of a machine's size, price and place."""

        def ask() -> Any:
            return {key: value for key, value in template_data(self._ec2, template).items() if key in _TEMPLATE_FIELDS}

        subject = json.dumps(with_version(template), sort_keys=True, default=str)
        return dict(self._cached("launch-template", subject, 0, ask))

    def on_demand_price(self, instance_type: str) -> float | None:
        def ask() -> Any:
            terms = {"instanceType": instance_type, "regionCode": self._region, "operatingSystem": "Linux"}
            terms |= {"tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used", "marketoption": "OnDemand"}
            filters = [{"Type": "TERM_MATCH", "Field": key, "Value": value} for key, value in terms.items()]
            pricing = client(
                self._provider, "pricing", attempts=1, region="us-east-1"
            )  # it serves every region's prices
            prices = [
                float(dimension["pricePerUnit"].get("USD", 0))
                for product in pricing.get_products(ServiceCode="AmazonEC2", Filters=filters).get("PriceList", ())
                for term in json.loads(product)["terms"].get("OnDemand", {}).values()
                for dimension in term["priceDimensions"].values()
            ]
            return max(prices, default=0) or None

        answer: float | None = self._cached("on-demand", instance_type, 24 * _HOUR, ask)
        return answer

    def spot_price(self, instance_type: str, zones: tuple[str, ...]) -> float | None:
        """The highest of the zones that may be used, so that a budget holds in any of them."""

        def ask() -> Any:
            query = {"InstanceTypes": [instance_type], "ProductDescriptions": ["Linux/UNIX"], "StartTime": time.time()}
            history = self._ec2.describe_spot_price_history(**query)["SpotPriceHistory"]
            return {each["AvailabilityZone"]: float(each["SpotPrice"]) for each in reversed(history)}

        by_zone: dict[str, float] = self._cached("spot", instance_type, _HOUR / 15, ask) or {}
        return max((price for zone, price in by_zone.items() if zone in zones or not zones), default=None)

    def _cached(self, question: str, subject: str, seconds: float, ask: Callable[[], Any]) -> Any:
        """An old answer is better than none, and a question that AWS failed once is not put again."""
        key = f"{question} {subject}"
        asked_at, answer = self._answers.get(key, (0, None))
        if time.time() - asked_at < seconds:
            return answer
        if question not in self._broken:
            try:
                answer = ask()
            except AWS_ERRORS as error:
                self._broken[question] = mask(cause(error))  # it goes into the config's warnings
            else:
                if answer:
                    self._keep(key, answer)
                return answer
        if answer is None:
            raise CatalogError(self._broken[question])
        return answer

    def _keep(self, key: str, answer: object) -> None:
        self._answers[key] = time.time(), answer
        with contextlib.suppress(OSError):  # a read-only home only costs a call next time
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft = self._path.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
            draft.write_text(json.dumps({"header": self._header, "answers": self._answers}))
            draft.replace(self._path)

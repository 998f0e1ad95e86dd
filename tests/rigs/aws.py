"""moto as EC2, behind a layer that adds what it lacks: refusals, lost replies and a price list."""

import io
import json
import logging
import threading
from urllib.parse import parse_qs

import boto3
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

REGION = "us-west-2"
_ERROR = "<Response><Errors><Error><Code>{0}</Code><Message>{0} here</Message></Error></Errors></Response>"


class Aws:
    """`faults` maps an action to a function of the request, which may return a status and an error code."""

    def __init__(self, folder):
        self.faults, self.lost_replies, self.requests, self.prices = {}, 0, [], {}
        self._moto = DomainDispatcherApplication(create_backend_app)
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._server.port}",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_EC2_METADATA_DISABLED": "true",
            "XDG_CACHE_HOME": str(folder / "cache"),
        }
        self.ec2 = self.client("ec2")

    def client(self, service):
        url = self.env["AWS_ENDPOINT_URL"]
        return boto3.client(service, REGION, endpoint_url=url, aws_access_key_id="t", aws_secret_access_key="t")

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def sent(self, action):
        return [each for each in self.requests if each.get("Action") == action]

    def run(self, tags, **request):
        listed = [{"ResourceType": "instance", "Tags": [{"Key": key, "Value": value} for key, value in tags.items()]}]
        request = {"ImageId": "ami-12345678", "InstanceType": "m5.large", "MinCount": 1, "MaxCount": 1} | request
        return self.ec2.run_instances(TagSpecifications=listed, **request)["Instances"][0]

    def workers(self, cluster, state="running"):
        wanted = {"tag:ray-cluster-name": cluster, "tag:ray-node-type": "worker", "instance-state-name": state}
        reply = self.ec2.describe_instances(Filters=[{"Name": key, "Values": [value]} for key, value in wanted.items()])
        return [each for reservation in reply["Reservations"] for each in reservation["Instances"]]

    def worker_tags(self, cluster):
        return [{tag["Key"]: tag["Value"] for tag in each["Tags"]} for each in self.workers(cluster)]

    def _answer(self, environ, start_response):
        body = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        environ["wsgi.input"] = io.BytesIO(body)
        if environ.get("HTTP_X_AMZ_TARGET", "").endswith("GetProducts"):
            return self._price_list(json.loads(body), start_response)
        request = {key: value for key, (value, *_) in parse_qs(body.decode()).items()}
        self.requests.append(request)
        fault = self.faults.get(request.get("Action"), lambda _: None)(request)
        if self.lost_replies and request.get("Action") == "RunInstances":
            self.lost_replies -= 1
            list(self._moto(environ, lambda *_: None))
            fault = 500, "InternalError"
        if fault is None:
            return self._moto(environ, start_response)
        start_response(f"{fault[0]} Error", [])
        return [_ERROR.format(fault[1]).encode()]

    def _price_list(self, request, start_response):
        if self.prices is None:
            start_response("503 Error", [])
            return [b'{"__type": "ServiceUnavailable", "message": "the price list is down"}']
        price = self.prices.get(next(each["Value"] for each in request["Filters"] if each["Field"] == "instanceType"))
        product = {
            "terms": {"OnDemand": {"SKU.TERM": {"priceDimensions": {"RATE": {"pricePerUnit": {"USD": str(price)}}}}}}
        }
        start_response("200 OK", [])
        return [json.dumps({"PriceList": [json.dumps(product)] if price else []}).encode()]

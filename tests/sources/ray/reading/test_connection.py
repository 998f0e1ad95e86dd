"""Reaching a GCS, and each way of failing to."""

import socket

import pytest
import trustme

from roomfor.errors import SourceError
from roomfor.sources.ray.source import RaySource
from tests.rigs.ray import RayCluster, free_port
from tests.support import eventually, roomfor, roomfor_json


def refusal(*arguments, env=None, code=1):
    result = roomfor("status", *arguments, env=env)
    assert (result.returncode, result.stdout) == (code, ""), result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr


def test_with_no_cluster_the_choices_are_listed(tmp_path):
    message = refusal(env={"RAY_TMPDIR": str(tmp_path), "RAY_ADDRESS": ""}, code=2)
    assert all(choice in message for choice in ("--ray", "--kube", "--yarn", "--file", "roomfor demo"))


def test_a_closed_port_is_named():
    address = f"127.0.0.1:{free_port()}"
    assert f"Cannot reach Ray at {address}: connection refused" in refusal("--ray", address)


def test_a_server_that_never_answers_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "did not answer within 5 s" in refusal("--ray", f"127.0.0.1:{silent.getsockname()[1]}")


@pytest.mark.parametrize("address", ["http://127.0.0.1:8265", "ray://127.0.0.1:10001", "127.0.0.1:99999", "a b"])
def test_an_address_that_is_not_a_gcs_says_what_to_write(address):
    assert "HOST:PORT" in refusal("--ray", address, code=2)


@pytest.mark.real
def test_token_and_mutual_tls_come_from_rays_own_settings(tmp_path, monkeypatch):
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1", "localhost")
    files = {
        "CA_CERT": authority.cert_pem,
        "SERVER_CERT": certificate.cert_chain_pems[0],
        "SERVER_KEY": certificate.private_key_pem,
    }
    for name, pem in files.items():
        pem.write_to_path(tmp_path / name)
    secure = {f"RAY_TLS_{name}": str(tmp_path / name) for name in files} | {"RAY_USE_TLS": "1"}
    secret = "0123456789abcdef" * 2
    settings = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secret, "RAY_task_events_report_interval_ms": "0"}
    with RayCluster("--no-monitor", **secure, **settings) as cluster:
        env = cluster.env
        assert roomfor_json("status", env=env | {"RAY_ADDRESS": ""})["nodes"][0]["head"]
        (tmp_path / "token").write_text(f"{secret}\r\n")
        assert roomfor_json("status", env=env | {"RAY_AUTH_TOKEN": "", "RAY_AUTH_TOKEN_PATH": str(tmp_path / "token")})
        assert secret not in roomfor("snapshot", env=env).stdout

        wrong = refusal(env=env | {"RAY_AUTH_TOKEN": "not-the-secret"})
        assert "refused the token from RAY_AUTH_TOKEN" in wrong and "not-the-secret" not in wrong
        assert "needs a token" in refusal(env=env | {"RAY_AUTH_TOKEN": ""})
        assert "RAY_USE_TLS=1" in refusal(env=env | {"RAY_USE_TLS": "0"})
        assert "RAY_TLS_CA_CERT is not set" in refusal(env=env | {"RAY_TLS_CA_CERT": ""}, code=2)

        # A reader that stays open takes up a new token, and keeps it while the file is being replaced.
        for name, value in (env | {"RAY_AUTH_TOKEN": "", "RAY_AUTH_TOKEN_PATH": str(tmp_path / "token")}).items():
            monkeypatch.setenv(name, value)
        (tmp_path / "token").write_text("expired")
        source = RaySource(cluster.address)
        with pytest.raises(SourceError, match="refused the token"):
            source.observe()
        (tmp_path / "token").write_text(secret)
        assert source.observe().nodes
        (tmp_path / "token").unlink()
        assert source.observe().nodes

        # Task records are off on this head, so the shape has to do.
        with cluster.driver() as driver:
            driver.run("keep = ray.remote(lambda: 0).options(num_gpus=1).remote()")
            why = eventually(lambda: (answer := roomfor_json("why", env=env))["waiting"] and answer)
        assert why["waiting"][0]["reason"] == "unknown_resource"
        assert "task records are off" in why["warnings"][0]

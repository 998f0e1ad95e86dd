"""A real high-availability pair under the FIFO scheduler, with TLS from a private CA, and Kerberos."""

import importlib.util

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from tests.rigs.yarn import VERSIONS, Yarn, addresses
from tests.support import eventually, require, roomfor, roomfor_json

pytestmark = [pytest.mark.real, pytest.mark.suite("yarn")]


def use_tls(yarn, authority):
    issued = authority.issue_cert("localhost")
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
    certificate = x509.load_pem_x509_certificate(issued.cert_chain_pems[0].bytes())
    sealed = pkcs12.serialize_key_and_certificates(
        b"rm", key, certificate, None, serialization.BestAvailableEncryption(b"testing")
    )
    (yarn.directory / "server.p12").write_bytes(sealed)
    store = {
        "location": yarn.directory / "server.p12",
        "type": "pkcs12",
        "password": "testing",
        "keypassword": "testing",
    }
    yarn.configure("ssl-server.xml", {f"ssl.server.keystore.{name}": value for name, value in store.items()})


def settings_for(kind, **more):
    given = {"type": kind} | {key.replace("_", "."): value for key, value in more.items()}
    settings = {f"hadoop.http.authentication.{key}": value for key, value in given.items()}
    settings["hadoop.http.filter.initializers"] = "org.apache.hadoop.security.AuthenticationFilterInitializer"
    return [part for pair in settings.items() for part in pair]


def test_a_pair_with_tls_and_authentication(tmp_path):
    require(importlib.util.find_spec("gssapi"), "the kerberos extra")
    pair = addresses(".one", ".two") | {
        "yarn.http.policy": "HTTPS_ONLY",
        "yarn.resourcemanager.cluster-id": "test",
        "yarn.resourcemanager.ha.enabled": "true",
        "yarn.resourcemanager.ha.automatic-failover.enabled": "false",
        "yarn.resourcemanager.ha.rm-ids": "one,two",
        "yarn.resourcemanager.webapp.delegation-token-auth-filter.enabled": "false",
    }
    standby, active = (f"https://{pair[f'yarn.resourcemanager.webapp.https.address.{rm}']}" for rm in ("one", "two"))
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    (tmp_path / "standby").mkdir()
    with (
        Yarn(tmp_path / "standby", VERSIONS[-1], "fifo", site=pair) as other,
        Yarn(tmp_path, VERSIONS[-1], "fifo", site=pair) as yarn,
    ):
        use_tls(other, authority)
        use_tls(yarn, authority)
        realm = yarn.do("kdc", tmp_path)
        simple = settings_for("simple", simple_anonymous_allowed="false")
        kerberos = settings_for(
            "kerberos", kerberos_principal="HTTP/localhost@EXAMPLE.COM", kerberos_keytab=tmp_path / "server.keytab"
        )
        other.do("manager", "yarn.resourcemanager.ha.id", "one", *simple)
        yarn.do("manager", "yarn.resourcemanager.ha.id", "two", *kerberos)
        no_ticket = {"KRB5_CONFIG": realm, "KRB5CCNAME": "MEMORY:"}
        ticket = no_ticket | {"KRB5_CLIENT_KTNAME": str(tmp_path / "client.keytab")}
        trust = ("--yarn-ca", tmp_path / "ca.pem")

        def refusal(*arguments):
            result = roomfor("status", "--yarn", *arguments, env=no_ticket)
            assert result.returncode == 1, result.stderr
            return result.stderr

        assert "add --yarn-ca" in refusal(standby)
        assert "--yarn-user" in refusal(standby, *trust)
        assert "is a standby, and knows of no active" in refusal(standby, *trust, "--yarn-user=ann")
        yarn.do("activate")
        yarn.add_node("n1", gib=4, cores=1)
        assert "add --yarn-kerberos" in refusal(active, *trust)
        assert "Run kinit first" in refusal(active, *trust, "--yarn-kerberos")

        flags = (*trust, "--yarn-user=ann", "--yarn-kerberos", "--yarn", "https://localhost:1", "--yarn", standby)
        yarn.submit("default", master_gib=3)
        waiter = yarn.submit("default", master_gib=2)

        def only_the_second_waits():
            waiting = roomfor_json("why", *flags, env=ticket)["waiting"]
            assert [(each["name"], each["reason"]) for each in waiting] == [(waiter, "full")], waiting
            return True

        eventually(only_the_second_waits, 30)
        answer = roomfor_json("queues", "default", *flags, env=ticket)
        assert answer["source"] == f"YARN at {active}"
        assert answer["queues"][0]["largest_request"] == {"memory": 2**30}
        assert {job["id"]: job["reasons"] for job in answer["queues"][0]["waiting_jobs"]}[waiter] == ["full"]

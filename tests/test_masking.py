import pytest
from hypothesis import given
from hypothesis import strategies as st

from roomfor.masking import mask, without_credentials
from roomfor.model.masked import masked
from tests.support import snapshot


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("git clone https://ann:Hunter2@git.example/a.git: exit status 128", "git clone https://***@git.example/a.git: exit status 128"),
        ('Head "https://bot:p@ss/w0rd?@registry.example/v2/app/manifests/1": 401', None),
        ("git+https://Hunter2@git.example/a.git", "git+https://***@git.example/a.git"),
        ("cut short: https://ann:Hunter2", "cut short: https://***"),
        ("GET https://s3.example/b/k.zip?X-Amz-Signature=Hunter2&x=1: 403", "GET https://s3.example/b/k.zip?***: 403"),
        ("Max retries exceeded with url: /pkg-1-py3-none-any.whl?t=Hunter2 (Caused by", "Max retries exceeded with url: /pkg-1-py3-none-any.whl?*** (Caused by"),
        ("with url: /Hunter2/code.zip (Caused by", "with url: /***/code.zip (Caused by"),
        ("https://hooks.example/services/T01/Hunter2", "https://hooks.example/services/***/***"),
        ("blob.example/c/f?sv=1&sig=Hunter2 failed", "blob.example/c/f?*** failed"),
        ("dial root:Hunter2@tcp(db:3306)/x", "dial ***@tcp(db:3306)/x"),
        ("mount -t cifs -o username=ann,password=Hunter2 //srv/x", "mount -t cifs -o username=ann,password=*** //srv/x"),
        ("jdbc:sqlserver://db:1433;user=ann;password=Hunter2", None),
        ("AWS_SECRET_ACCESS_KEY=Hunter2 HF_TOKEN='Hunter2 b' run", "AWS_SECRET_ACCESS_KEY=*** HF_TOKEN=*** run"),
        ('{"client_secret": "Hunter2", "user": "ann"}', '{"client_secret": ***, "user": "ann"}'),
        ("{'api_key': 'Hunter2'}", "{'api_key': ***}"),
        ("X-Api-Key: Hunter2 was refused", "X-Api-Key: *** was refused"),
        ("Authorization: Bearer hunter was refused", "Authorization: Bearer *** was refused"),
        ("sent Bearer Hunter2.abc", "sent Bearer ***"),
        ("login --db-password Hunter2 -u ann", "login --db-password *** -u ann"),
        (f"bad credentials ghp_{'Hunter2' * 5}", "bad credentials ***"),
        ("jwt eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.Hunter2 expired", "jwt *** expired"),
        ("-----BEGIN RSA PRIVATE KEY-----\nHunter2\n-----END RSA PRIVATE KEY----- is bad", "-----BEGIN RSA PRIVATE KEY-----*** is bad"),
    ],
)  # fmt: skip
def test_a_secret_goes_and_the_rest_stays(text, shown):
    assert not any(secret in mask(text) for secret in ("unter", "w0rd"))
    assert shown is None or mask(text) == shown
    assert mask(mask(text)) == mask(text)


@pytest.mark.parametrize(
    "text",
    [
        'MountVolume.SetUp failed for volume "token" : secret "db-password" not found',
        "failed to authorize: failed to fetch anonymous token: unexpected status: 401 Unauthorized",
        "failed to fetch oauth token: 403 Forbidden",
        'Back-off pulling image "registry.example:5000/app:1.2@sha256:0123456789abcdef"',
        'failed to pull "app:1.2@sha256:0123456789abcdef"',
        "0/3 nodes are available: 1 node(s) had untolerated taint {gpu: true}, 2 Insufficient nvidia.com/gpu.",
        "exceeded quota: q, requested: count/secrets=1,requests.cpu=4, used: requests.cpu=8",
        "http://rm.example:8088/ws/v1/cluster/scheduler answered HTTP 404. Is that the address?",
        "Cannot reach http://[::1]:8266: refused.",
        "the bearer token has expired",
        "pod sk-learn-training-job-7d9f8b6c5d-x2x9z is pending",
    ],
)
def test_text_with_no_secret_is_left_as_it_is(text):
    assert mask(text) == text


@given(
    st.text("abc :=\"'(", max_size=12),
    st.text("XYZ019@/:#?%!$&+=", min_size=1, max_size=12),
    st.text("abc :,\"'", max_size=12),
)
def test_no_part_of_a_password_is_left_whatever_it_holds(before, password, after):
    shown = mask(f"{before}https://ann:Q{password}Q@git.example/a.git {after}")
    assert "Q" not in shown and mask(shown) == shown


@pytest.mark.parametrize(
    "typed", ["http://ann:p@ss@rm:8088/x", "http://rm:8088/x?token=1", "http://rm:8088/x", "http://ann:a/b?@rm:8088/x"]
)
def test_a_typed_address_loses_its_credentials(typed):
    assert without_credentials(typed) == "http://rm:8088/x"


def test_every_quotation_in_a_snapshot_is_masked_and_a_clean_one_is_not_copied():
    written = """
    nodes: [{name: w, resources: {CPU: 1}, note: SAID}]
    node_types: [{name: t, resources: {CPU: 1}, unavailable: SAID}]
    demands: [{name: d, resources: {CPU: 1}, note: SAID, state: starting, trouble: {reason: crashing, detail: SAID}}]
    gangs: [{name: g, bundles: [{CPU: 1}], note: SAID}]
    failures: [{type: t, reason: SAID}]
    jobs: [{id: j, name: SAID}]
    warnings: [SAID]
    """
    leaky, clean = (snapshot(written.replace("SAID", f"'https://{login}@host'")) for login in ("ann:Hunter2", "***"))
    assert masked(leaky) == clean and masked(clean) is clean

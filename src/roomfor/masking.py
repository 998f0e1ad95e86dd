"""Clears secrets from text that another system wrote: an event, an error, a health report.

Every pattern is anchored at the start of a word and never backs up over it, so time grows with the text's length.
"""

import re
from functools import lru_cache

MASK = "***"

# A word runs to the next space or quote. The second form is how urllib3 names an address without its host.
_ADDRESS = re.compile(r"""(?P<start>://|\burl: (?=/))(?P<rest>[^\s"<>`]++)""")
_PUNCTUATION = ".,:;')]}\\"
_HOST = re.compile(r"(?:\[[0-9a-fA-F:.]*+\]|[^:@]*+)(?::\d*+)?")
# Nothing tells a token in a path from a name, so only parts such as manifests, v2 and pkg-1.0-py3.whl are kept.
_PLAIN_WORD = re.compile(r"[a-z]{0,16}|\d{1,5}|[a-z]{1,3}\d{1,3}[a-z]?|v\d(?:alpha|beta)\d|\*\*\*")
_BETWEEN_WORDS = re.compile(r"[-_.:]")

_SECRET_NAME = (
    r"(?:passw(?:or)?d|passphrase|pwd|secret|token|signature|credentials?|cookie|auth"
    r"|(?:api|access|account|secret|private|license)[-_]?key)"
)
_QUOTED = r"""\\?"[^"\n]{0,4096}+"?|'[^'\n]{0,4096}+'?"""
_VALUE = rf"""(?:{_QUOTED}|[^\s"']++)"""
# In each, the group `kept` stays and the rest of the match is masked. They are compiled when first needed.
_SECRETS = (
    r"(?s)(?P<kept>-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)(?!\*).*?(?:-----END [A-Z ]{0,40}-----|\Z)",
    r"""(?P<kept>(?<=[\w/])\?)[\w.%-]{1,100}+=[^\s"'<>`]*+""",  # a query whose address has no scheme
    r"""(?P<kept>(?<![^\s"'(=]))[\w.%+-]++:(?!//)[^\s"'@]{1,256}+(?=@(?!sha\d)[\w\[])""",  # user:password@host
    r"""(?i)(?P<kept>authorization\\?["']?\s?[:=]\s?\\?["'\[]?(?:bearer|basic|token|negotiate) )[^\s"'\]]++""",
    r"(?P<kept>\b(?:[Bb]earer|Basic) )(?![a-z]{1,16}\b(?![-._~+/=]\w))[\w.~+/=-]{6,}+",
    rf"(?i)(?P<kept>{_SECRET_NAME}(?:=(?!=)| = )){_VALUE}",
    rf"""(?i)(?P<kept>{_SECRET_NAME}\\?["']\s?[:=]\s?)(?:{_QUOTED})""",  # as in JSON
    # After a colon, a plain word goes on with the sentence: "failed to fetch token: unexpected status".
    rf"""(?P<kept>(?i:{_SECRET_NAME}): ?)(?![A-Za-z][a-z']{{0,15}}[.,:]?(?:\s|$)|\d{{3}}\b|\*|//){_VALUE}""",
    rf"(?i)(?P<kept>(?<![\w-])--(?:[a-z]{{1,20}}-){{0,3}}{_SECRET_NAME} )(?!-){_VALUE}",
    # Tokens that their issuers mark: GitHub, Hugging Face, GitLab, Slack, PyPI, Google, OpenAI, AWS, and any JWT.
    r"(?P<kept>(?<![\w-]))(?:(?:gh[pousr]|hf)_[A-Za-z0-9]{20}|(?:github_pat_|glpat-|xox[a-z]-|pypi-AgE|AIza|ya29\.)"
    r"[\w-]{15}|sk-(?=[a-z0-9_-]{0,64}[A-Z])[\w-]{20}|(?:AKIA|ASIA)[A-Z0-9]{16}|eyJ[\w-]{8,}+\.[\w-]++\.)[\w-]*+",
)
# Each of those needs one of these, in lower case. Few messages have any, and a large cluster has thousands of them.
_SIGNS = re.compile(
    r"\?|@|pass|pwd|secret|token|signature|credential|cookie|auth|key|bearer|basic"
    r"|gh._|hf_|github_pat|glpat|xox|pypi-|aiza|ya29|sk-|akia|asia|eyj"
)


@lru_cache(maxsize=4096)  # a server meets the same messages in every round
def mask(text: str) -> str:
    """The text without passwords, tokens and query strings. Masking it again changes nothing."""
    text = _ADDRESS.sub(_masked_address, text)
    if _SIGNS.search(text.lower()):
        for pattern in _SECRETS:
            text = re.sub(pattern, rf"\g<kept>{MASK}", text)
    return text


def without_credentials(url: str) -> str:
    """An address that the user typed, with or without a scheme, less its user, password and query."""
    scheme, separator, rest = url.partition("://") if "://" in url else ("", "", url)
    return scheme + separator + re.split("[?#]", rest.rpartition("@")[2])[0]


def _masked_address(match: re.Match[str]) -> str:
    rest = match["rest"].rstrip(_PUNCTUATION)
    after = match["rest"][len(rest) :]
    login = ""
    # A password may hold any character. It shows itself by leaving no plain host at the start.
    if not _HOST.fullmatch(re.split("[/?#]", rest, maxsplit=1)[0]):
        if "@" not in rest:  # the text was cut inside the password
            return f"{match['start']}{MASK}{after}"
        login, rest = f"{MASK}@", _after_login(rest)
    place, *query = re.split("[?#]", rest, maxsplit=1)
    host, *path = place.split("/")
    shown = "/".join([host, *(part if _is_plain(part) else MASK for part in path)])
    return f"{match['start']}{login}{shown}{f'?{MASK}' if query else ''}{after}"


def _after_login(rest: str) -> str:
    """An @ in the query is not the one that ends the login, unless there is no other."""
    place = rest.partition("?")[0]
    return rest[(place if "@" in place else rest).rindex("@") + 1 :]


def _is_plain(part: str) -> bool:
    return all(_PLAIN_WORD.fullmatch(word) for word in _BETWEEN_WORDS.split(part))

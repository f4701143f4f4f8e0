"""What a secret is. Everything that vidray stores or prints of users' text and options goes through here.

`_secret_spans` finds the secrets in an address, and `is_secret` knows their names. The other functions apply those two.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

Span = tuple[int, int]

# The last word of a name counts, since `max_new_tokens`, `keyframes` and `monkey` are no secrets.
_SECRET_NAME = re.compile(
    r"(^|_|api|access|secret|auth)(key|token|auth)$"
    r"|(^|_)(sig|jwt|hmac|hdnts|hdnea|hdntl|pw|pwd|pass|cookie|bearer|session_?id)$"
    r"|signature$|secret|passw|passphrase|authoriz|credential"
)
_SECRET_COLUMNS = ("password", "passwd", "api_key", "access_token", "secret_key", "secret_access_key", "authorization")
# Signers add these beside the secret. They change with each signature, and do not say which file is meant.
_SIGNATURE_DETAIL = re.compile(
    r"x-(amz|goog|oss|ms)-.*|.*(token|accesskeyid|accessid)|expires?|policy|key-pair-id", re.IGNORECASE
)
_AZURE_DETAIL = re.compile(r"s(v|s|rt|p|t|e|ip|pr|r|i|dd|es|k(oid|tid|t|e|s|v))")
# As in `?key=videos/a.mp4`, such a parameter may also be what names the file.
_MAY_NAME_A_FILE = re.compile(r"(?!.*(api|access|secret|auth)).*key", re.IGNORECASE)

_ADDRESS = re.compile(r"""(?<![\w+.-])(?P<scheme>[A-Za-z][\w+.-]{0,30})://(?:(?!::[a-z]+://)[^\s'"<>])+""")
_WHOLE_ADDRESS = re.compile(r"(?P<scheme>[A-Za-z][\w+.-]{0,30})://.*", re.DOTALL)
_SENTENCE_MARKS = ".,;:!?)]}"
# A password may hold a slash, as AWS secrets do. Digits after the colon, and before a slash, are a port.
_USER_AND_PASSWORD = re.compile(r"[^/?#:\[]*:(?!\d*(?:[/?#]|$))[^@]*@(?:[^/?#]*@)?")
_USER_ALONE = re.compile(r"[^/?#]*@")
_PARAMETER = re.compile(r"(?<=[?&#;])(?P<name>[^=?&#;]+)=(?P<value>(?:[^&#;]|;(?![\w-]+=))*)")
_ARCHIVE_SCHEMES = ("zip", "tar", "libarchive", "file")
# In an option's text: `password=x` of a connection string, or `Authorization: Bearer x` of a header.
_NAMED_VALUE = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]+)['"]?\s*[=:]\s*(?=(?P<value>'[^']*'|"[^"]*"|(?:Bearer |Basic |Token )?[^\s;]+))"""
)
_BARE_CREDENTIAL = re.compile(r"(?:Bearer|Basic) (\S+)")
_SHORTEST_TO_SEEK = 4  # shorter secrets would match ordinary words of a message
_MASK = "***"


def is_secret(name: str) -> bool:
    """Whether an option, a header or a query parameter of this name holds a secret."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).strip("_")
    return bool(_SECRET_NAME.search(words.lower()))


def is_secret_column(name: str) -> bool:
    """Far stricter than for options, since a column named `key`, `token` or `session_id` is usually data."""
    return name.lower() in _SECRET_COLUMNS


def is_signature_part(name: str, all_names: list[str]) -> bool:
    """Whether a query parameter may change while the address still means the same file."""
    if _SIGNATURE_DETAIL.fullmatch(name) or ("sig" in all_names and _AZURE_DETAIL.fullmatch(name)):
        return True
    return is_secret(name) and not _MAY_NAME_A_FILE.fullmatch(name)


def secret_spans(text: str) -> list[Span]:
    """Where the addresses in a text hold secrets, in rising order."""
    if "://" not in text:
        return []
    return [span for address in _ADDRESS.finditer(text) for span in _secret_spans(address)]


def without_secrets(value: Any) -> Any:
    """A text, or a list's cell, with the secrets cut out of its addresses. All else stays as it was typed."""
    if isinstance(value, str):
        return _ADDRESS.sub(_public_address, value) if "://" in value else value
    if isinstance(value, Mapping):
        return {name: without_secrets(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(without_secrets, value))
    return value


def public_address(address: str) -> str:
    """As `without_secrets`, for text that is known to be one address. It may hold spaces and quotes."""
    match = _WHOLE_ADDRESS.fullmatch(address)
    return _public_address(match) if match else address


def public_options(value: Any) -> Any:
    """Options as they are recorded: those with secret names are left out, and the others lose their secrets."""
    if isinstance(value, Mapping):
        return {name: public_options(item) for name, item in value.items() if not is_secret(str(name))}
    if isinstance(value, list | tuple):
        return [value[0], _MASK] if _is_secret_pair(value) else list(map(public_options, value))
    if not isinstance(value, str):
        return value
    text = without_secrets(value)
    for secret in _named_secrets(text):
        text = text.replace(secret, _MASK)
    return text


def scrub(message: str, options: Mapping[str, Any] | None = None) -> str:
    """A message without the secrets of its addresses, and without any that these options hold."""
    message = without_secrets(message)
    for secret in sorted(_secret_values(options), key=len, reverse=True):
        if len(secret) >= _SHORTEST_TO_SEEK:
            message = message.replace(secret, _MASK)
    return message


def _secret_spans(address: re.Match[str]) -> Iterator[Span]:
    text = address.string
    scheme = address["scheme"].lower()
    position = address.end("scheme") + len("://")
    end = address.start() + len(address[0].rstrip(_SENTENCE_MARKS))
    if scheme in _ARCHIVE_SCHEMES:
        return

    # On the web a name alone is a token. Elsewhere it is an account, as in ssh://git@host.
    login = _USER_ALONE.match(text, position, end)
    if not login or not (":" in login[0] or scheme.startswith(("http", "ws")) or scheme.endswith("+https")):
        login = _USER_AND_PASSWORD.match(text, position, end)
    if login:
        yield login.span()
        position = login.end()

    parameters = list(_PARAMETER.finditer(text, position, end))
    names = [unquote(parameter["name"]) for parameter in parameters]
    # A parameter may hold a whole address with its own secrets, or fields such as `exp=1~hmac=x`.
    holds_secret = [
        is_secret(name) or any(map(is_secret, re.findall(r"(?<![\w-])([\w-]+)=", unquote(parameter["value"]))))
        for name, parameter in zip(names, parameters, strict=True)
    ]
    if any(holds_secret):
        for name, parameter, is_holder in zip(names, parameters, holds_secret, strict=True):
            if is_holder or is_signature_part(name, names):
                yield parameter.span()


def _public_address(address: re.Match[str]) -> str:
    public = address[0]
    for start, stop in reversed(list(_secret_spans(address))):
        before = public[: start - address.start()]
        after = public[stop - address.start() :]
        if before.endswith(("?", "&", "#", ";")):  # a parameter goes with one of its separators
            if after.startswith("&") or re.match(r";[\w-]+=", after):
                after = after[1:]
            else:
                before = before[:-1]
        public = before + after
    return public


def _is_secret_pair(items: list[Any] | tuple[Any, ...]) -> bool:
    """Headers are often given as pairs of a name and a value."""
    return len(items) == 2 and isinstance(items[0], str) and " " not in items[0] and is_secret(items[0])


def _named_secrets(text: str) -> list[str]:
    found = [pair["value"] for pair in _NAMED_VALUE.finditer(text) if is_secret(pair["name"])]
    bare = _BARE_CREDENTIAL.fullmatch(text)
    if bare:
        found.append(bare[1])
    return found


def _secret_values(value: Any, has_secret_name: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _secret_values(item, has_secret_name or is_secret(str(name)) or name == "AWS_ACCESS_KEY_ID")
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _secret_values(item, has_secret_name or (index == 1 and _is_secret_pair(value)))
    elif isinstance(value, str):
        if has_secret_name:
            yield value
        yield from (secret.strip("'\"") for secret in _named_secrets(value))
        for start, stop in secret_spans(value):
            login_or_parameter = value[start:stop]
            if login_or_parameter.endswith("@"):
                yield login_or_parameter[:-1].split(":", 1)[-1]
            elif is_secret(login_or_parameter.partition("=")[0]):
                yield login_or_parameter.partition("=")[2]

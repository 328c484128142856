"""From `storage_options`, the environment and AWS's profiles to one client's settings."""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from feedline.core import arguments
from feedline.core.errors import UsageError, unknown


class Traits(NamedTuple):
    """What a storage library can do, which must be known before it is imported."""

    pins_versions: bool = True
    """Whether it can ask for one version of an object."""
    lists_names_at_once: bool = False
    """Whether a listing is one long call that gives no sizes."""
    lists_level_at_once: bool = False
    """Whether the listing of a folder's top level is one long call."""
    takes_any_key: bool = True
    """If not, it refuses or changes keys with "//", "." or "..", or a control character."""
    pays_for_requests: bool = True
    hangs_after_fork: bool = False


_TRAITS = {
    "obstore": Traits(lists_level_at_once=True, takes_any_key=False, hangs_after_fork=True),
    "s3dlio": Traits(
        pins_versions=False,
        lists_names_at_once=True,
        pays_for_requests=False,
        hangs_after_fork=True,
    ),
    "minio": Traits(),
    "s3torchconnector": Traits(pins_versions=False, pays_for_requests=False),
}
LIBRARIES = tuple(_TRAITS)
_COMMON = ("storage_library", "endpoint_url", "anonymous", "ca_bundle")
NUMERIC_OPTIONS = ("max_requests", "retries", "timeout")
_CREDENTIALS = {
    "s3": ("access_key_id", "secret_access_key", "session_token"),
    "az": ("account_name", "account_key", "sas_key"),
    "gs": ("service_account", "bearer_token"),
}
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_AWS_FILES = {
    "AWS_CONFIG_FILE": "~/.aws/config",
    "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials",
}
_PROFILE_NEEDS_SDK = (
    "role_arn",
    "sso_session",
    "sso_start_url",
    "login_session",
    "credential_process",
)
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_exported_keys: dict[str, str] = {}


@dataclass(frozen=True)
class Settings:
    """Without `credentials`, `profile` or `anonymous`, the library asks the cloud for a role.

    `profile` is set only where its credentials have to be fetched and renewed.
    """

    scheme: str
    library: str
    endpoints: tuple[str | None, ...]
    region: str
    credentials: Mapping[str, str] = field(repr=False, hash=False)
    profile: str | None
    anonymous: bool
    request_payer: bool
    ca_bundle: str | None
    max_requests: int
    retries: int
    timeout: float

    @property
    def traits(self) -> Traits:
        return _TRAITS.get(self.library, Traits())

    def without_secrets(self, text: str) -> str:
        for name, value in self.credentials.items():
            text = text if name == "account_name" else text.replace(value, "***")
        return re.sub(r"(?i)\b(sig|signature|credential|token)=[^&\s\"')]+", r"\1=***", text)


def settings_of(scheme: str, options: Mapping[str, Any]) -> Settings:
    """Resolve the settings. Options win over the environment, and that over the profile."""
    given = {name: value for name, value in options.items() if value not in (None, "")}
    known = [*_COMMON, *_CREDENTIALS[scheme], "region", "profile", *NUMERIC_OPTIONS]
    known += ["request_payer"] if scheme == "s3" else []
    for name in given:
        if name not in known:
            raise unknown("storage option", name, known, f"{scheme}://")
    library = arguments.choice(
        "storage_library", given.get("storage_library", "obstore"), LIBRARIES
    )
    if scheme != "s3" and library != "obstore":
        raise UsageError(f"{scheme}:// is read with obstore, so leave out storage_library.")
    credentials = {name: str(given[name]) for name in _CREDENTIALS[scheme] if name in given}
    anonymous, profile = bool(given.get("anonymous")), None
    defaults: dict[str, Any] = {}
    if scheme == "s3":
        title = given.get("profile") or _first("AWS_DEFAULT_PROFILE", "AWS_PROFILE")
        section = _profile(title)
        defaults = section | _environment()
        if "endpoint_url" not in given:
            region = (defaults | given).get("region", "us-east-1")
            defaults["endpoint_url"] = _own_endpoint(library) or _aws_endpoint(defaults, region)
        if not credentials and not anonymous:
            credentials = {} if "profile" in given else _keys_in_environment(library)
            if not credentials and section.keys() & set(_PROFILE_NEEDS_SDK):
                profile = title or "default"
            elif not credentials and (
                "profile" in given or not _first("AWS_WEB_IDENTITY_TOKEN_FILE")
            ):
                credentials = {
                    n: section[f"aws_{n}"] for n in _CREDENTIALS["s3"] if f"aws_{n}" in section
                }
        if credentials and not credentials.keys() >= {"access_key_id", "secret_access_key"}:
            raise UsageError("Only one of access_key_id and secret_access_key is set. Set both.")
    chosen = defaults | given
    payer = str(chosen.get("request_payer")).lower()
    if "request_payer" in given:
        arguments.choice("request_payer", payer, ("true", "false", "requester"))
        if payer != "false" and not _TRAITS[library].pays_for_requests:
            raise UsageError(f"{library} has no request_payer. Use obstore or minio.")
    return Settings(
        scheme=scheme,
        library=library,
        endpoints=_endpoints(chosen.get("endpoint_url")),
        region=str(chosen.get("region", "us-east-1")),
        credentials={} if anonymous else credentials,
        profile=profile,
        anonymous=anonymous,
        request_payer=payer in ("true", "requester"),
        ca_bundle=os.path.expanduser(chosen["ca_bundle"]) if "ca_bundle" in chosen else None,
        max_requests=arguments.integer("max_requests", given.get("max_requests", 256), 1),
        retries=arguments.integer("retries", given.get("retries", 6)),
        timeout=arguments.seconds("timeout", given.get("timeout", 60)),
    )


def _first(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def _environment() -> dict[str, str]:
    found = {
        "region": _first("AWS_REGION", "AWS_DEFAULT_REGION"),
        "ca_bundle": _first("AWS_CA_BUNDLE"),
        "request_payer": _first("AWS_REQUEST_PAYER"),
        "ignore_configured_endpoint_urls": _first("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"),
    }
    return {name: value for name, value in found.items() if value}


def _own_endpoint(library: str) -> str | None:
    """The endpoint in the variables of MinIO and s3dlio."""
    minio = _first("MINIO_ENDPOINT") if library == "minio" else None
    if minio and "://" not in minio:
        secure = (_first("MINIO_SECURE") or "").lower() in ("1", "true", "yes", "on")
        minio = ("https://" if secure else "http://") + minio
    return minio or _first("S3_ENDPOINT_URIS")


def _aws_endpoint(profile: Mapping[str, str], region: str) -> str | None:
    """The endpoint in AWS's variables and files, in botocore's order."""
    variable = _first(*_ENDPOINT_VARIABLES)
    if profile.get("ignore_configured_endpoint_urls", "").lower() == "true":
        # Left without an endpoint, the libraries would read the variable themselves.
        domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
        return variable and f"https://s3.{region}.{domain}"
    if variable or "services" not in profile:
        return variable or profile.get("endpoint_url")
    services = _sections("AWS_CONFIG_FILE").get(f"services {profile['services']}")
    if not services:
        raise UsageError(
            f"The AWS profile has services = {profile['services']}, and its file has no such "
            "section. Add it, or pass endpoint_url."
        )
    nested = re.search(r"(?m)^endpoint_url\s*=\s*(\S+)", services.get("s3", ""))
    return nested[1] if nested else profile.get("endpoint_url")


def _keys_in_environment(library: str) -> dict[str, str]:
    minio = library == "minio" and _first("MINIO_ACCESS_KEY")
    variables = ("MINIO_ACCESS_KEY", "MINIO_SECRET_KEY") if minio else _AWS_KEYS
    pairs = zip(_CREDENTIALS["s3"], map(os.environ.get, variables), strict=False)
    keys = {name: value for name, value in pairs if value}
    token = None if minio or not keys else _first("AWS_SECURITY_TOKEN")  # Its older name.
    return keys | ({"session_token": token} if token else {})


def export_keys(settings: Settings) -> None:
    """Put the credentials in the environment, for libraries that read them only there, once."""
    pairs = zip(_AWS_KEYS, map(settings.credentials.get, _CREDENTIALS["s3"]), strict=True)
    if not (keys := {variable: value for variable, value in pairs if value}):
        return
    if _exported_keys and _exported_keys != keys:
        raise UsageError(
            f"{settings.library} has one set of credentials for the whole process, and others are "
            "in use. Use obstore or minio, or a process for each."
        )
    _exported_keys.update(keys)
    os.environ.pop("AWS_SESSION_TOKEN", None)
    os.environ.update(keys)


def _sections(variable: str) -> dict[str, dict[str, str]]:
    """The sections of one of AWS's files, by titles without quotes."""
    parser = configparser.RawConfigParser(strict=False)
    path = os.path.expanduser(os.path.expandvars(_first(variable) or _AWS_FILES[variable]))
    try:
        parser.read(path, "utf-8-sig")
    except (configparser.Error, UnicodeError):  # Its message would quote a line, maybe a key.
        raise UsageError(f"{path} is no valid INI file. Repair it.") from None
    titles = {re.sub(r"""\s+(["']?)(.*)\1$""", r" \2", t.strip()): t for t in parser.sections()}
    return {plain: dict(parser[title]) for plain, title in titles.items()}


def _profile(name: str | None) -> dict[str, str]:
    title = name or "default"
    config, keys = map(_sections, _AWS_FILES)
    parts = [config.get(title), config.get(f"profile {title}"), keys.get(title)]
    if name and parts == [None] * 3:
        raise UsageError(
            f"There is no AWS profile {name!r}. "
            "Check profile=, AWS_DEFAULT_PROFILE and AWS_PROFILE."
        )
    found = {key: value for part in parts for key, value in (part or {}).items()}
    token = found.get("aws_security_token")  # Its older name.
    return found | ({"aws_session_token": token} if token else {})


def _endpoints(given: Any) -> tuple[str | None, ...]:
    if not given:
        return (None,)
    listed = given if isinstance(given, list | tuple) else str(given).split(",")
    # s3dlio's own lists write an endpoint as s3://host:port.
    urls = [re.sub("^s3://", "http://", str(url).strip().rstrip("/")) for url in listed]
    for url in urls:
        if not re.fullmatch(r"https?://[^/@?\s]+(/[^@?\s]*)?", url):
            shown = "" if re.search("[@?]", url) else f", not {url!r}"
            raise UsageError(
                f"endpoint_url must be like http://host:9000 or https://host{shown}. "
                "Credentials go into storage_options or the environment."
            )
    return tuple(urls)

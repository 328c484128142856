"""Classifying a storage library's errors: missing, final, or worth a retry."""

from __future__ import annotations

import re
from typing import NamedTuple

CHANGED = "It has changed since it was opened. Open it again"
# The libraries share no error classes, and two have a single one, so their words have to tell.
_MISSING = re.compile(
    r"code: NoSuchKey|error: (NoSuchKey|NotFound|The (object was not|key does not))"
    r"|error occurred \((NoSuchKey|404)\)"
)
_BUSY = re.compile(
    r"(?i)(code|status|HTTP)\W{1,3}(429|5\d\d)\b|Slow ?Down|Throttl|Internal ?(Server )?Error"
    r"|Service ?Unavailable|Too ?Many ?Requests|ServerBusy"
)
_REFUSED = 'Check the credentials. For a public bucket, pass storage_options={"anonymous": True}'
_FINAL = {
    r"NoSuchBucket|bucket does not exist|ContainerNotFound": "Check the bucket and the endpoint",
    r"Precondition ?(Error|Failed)|InvalidRange|code: 416|not satisfiable": (CHANGED),
    r"redirect without|PermanentRedirect|AuthorizationHeaderMalformed|[Ww]rong region": (
        'Pass the bucket\'s region: storage_options={"region": ...}'
    ),
    r"Forbidden|Unauthenticated|Unauthorized|AccessDenied|SignatureDoesNotMatch|InvalidAccessKeyId"
    r"|ExpiredToken|[Nn]o (signing )?credentials": _REFUSED,
    # An odd key in a listing is left to the second try.
    r"InvalidPathError(?!: Encountered)|UnknownConfigurationKey|invalid bucket name": (
        "Check the URL"
    ),
}


class Failure(NamedTuple):
    """A classified error. One without a `cure` may be transient, and is retried."""

    words: str
    cure: str | None
    missing: bool
    busy: bool
    """Whether a server said that it is busy or has failed, which shows that it is there."""

    @property
    def refused(self) -> bool:
        return self.cure == _REFUSED

    @property
    def advice(self) -> str:
        """What to do once the retries are used up."""
        if self.busy:
            return "Raise retries, or lower max_requests"
        if "object with invalid path" in self.words:
            return "Rename that object"
        return "Check the endpoint and the credentials"


def classify(error: Exception, key: str) -> Failure:
    words = " ".join(f"{type(error).__name__}: {error}".partition("Debug source")[0].split())
    words = re.sub(r"<\?xml.*?<Code>(.*?)</Code>(?:<Message>(.*?)</Message>)?.*", r"\1 \2", words)
    # Keys and URLs are left out, since they may hold any of the words searched for.
    telling = re.sub(r"https?://\S+", "", words.replace(key, "") if len(key) > 8 else words)
    cure = next((cure for sign, cure in _FINAL.items() if re.search(sign, telling)), None)
    missing = isinstance(error, FileNotFoundError) or bool(_MISSING.search(telling))
    return Failure(words, cure, missing and cure is None, bool(_BUSY.search(telling)))

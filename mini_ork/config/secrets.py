"""Tells a key from the name of one, and hides keys in what is shown."""

import re

# Left uncompiled, since most processes never need them.
_ISSUED = (
    r"(?<![A-Za-z0-9_-])(?:(?:sk|xai|pplx|glpat|xox[abprs])-|(?:gh[pousr]|github_pat|gsk|hf|[sr]k_live)_|AIza|A[KS]IA)"
    r"(?=[\w-]{0,80}?(?:[0-9][A-Za-z]|[a-z][A-Z]|[A-Z0-9]{16}))[\w-]{16,}"
    r"|(?<=://)[^\s/:@$]+:[^\s/@$]+(?=@)"
)
_SECRET_NAME = r"(?i:(?:key|token|secret|password|passwd|authorization)(?:_env)?)"
_RANDOM = r"(?=(?:[\w+/=.-]{0,40}?[0-9][A-Za-z]){2})(?![/.])[\w+/=.-]{16,}"
_ASSIGNED = rf"""{_SECRET_NAME}["']?\s*[:=]\s*["']?(?:Bearer )?({_RANDOM})"""


def holds_key(text: str, name: str = "") -> bool:
    """Whether `text` has a key as some provider issues them, or looks random and is stored under a secret's `name`."""
    return bool(re.search(_ISSUED, text) or re.search(_ASSIGNED, f"{name}={text}" if name else text))


def conceal(text: str) -> str:
    """With an asterisk for each character of a key, so that columns stay where they were."""
    text = re.sub(_ISSUED, lambda found: "*" * len(found[0]), text)
    return re.sub(_ASSIGNED, lambda found: found[0].removesuffix(found[1]) + "*" * len(found[1]), text)

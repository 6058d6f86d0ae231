"""A lane's key: read at the moment it is needed, and struck from whatever comes back."""

import re

from mini_ork import context
from mini_ork.dispatch.calls import DispatchResult, ProviderSpec

_STRUCK = "[key]"
# Local servers take placeholders such as "dummy" or "EMPTY". Striking those from a reply would corrupt its code.
_SHORTEST_SECRET = 8


def lane_key(spec: ProviderSpec) -> str:
    return (context.getenv(spec.api_key_env) or "").strip() if spec.api_key_env else ""


def without_key(result: DispatchResult, spec: ProviderSpec) -> DispatchResult:
    key = lane_key(spec)
    if len(key) >= _SHORTEST_SECRET:
        text, error, model = (part.replace(key, _STRUCK) for part in (result.text, result.error, result.model))
        return result._replace(text=text, error=error, model=model)
    return result._replace(error=re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", _STRUCK, result.error)) if key else result

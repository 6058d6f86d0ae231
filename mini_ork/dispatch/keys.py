"""A lane's key: read at the moment it is needed, and struck from whatever comes back."""

import re

from mini_ork.dispatch.calls import DispatchResult, ProviderSpec, ToolCall
from mini_ork.dispatch.vault import SHORTEST_SECRET, STRUCK, resolve, spellings


def lane_key(spec: ProviderSpec) -> str:
    return (resolve(spec.api_key_env, spec.home) or "") if spec.api_key_env else ""


def without_key(result: DispatchResult, spec: ProviderSpec) -> DispatchResult:
    if not (key := lane_key(spec)):
        return result
    if len(key) < SHORTEST_SECRET:
        return result._replace(error=re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", STRUCK, result.error))
    pattern = re.compile("|".join(map(re.escape, sorted(spellings(key), key=len, reverse=True))))
    text, error, model = (pattern.sub(STRUCK, part) for part in (result.text, result.error, result.model))
    calls = tuple(ToolCall(*(pattern.sub(STRUCK, part) for part in call)) for call in result.tool_calls)
    return result._replace(text=text, error=error, model=model, tool_calls=calls)

"""What went wrong with an HTTP call, where the status does not say: servers use the same few for many causes."""

import re

from mini_ork.dispatch.providers import DispatchRequest, DispatchResult, Failure, ProviderSpec

_REFUSALS = (Failure.BAD_REQUEST, Failure.SERVER, Failure.RATE_LIMIT, Failure.AUTH)
_CAUSES = {  # The first match wins. A bad generation comes first because its error quotes what the model wrote.
    Failure.BAD_GENERATION: (
        r"tool_use_failed|failed_generation|json_validate_failed|output_parse_failed|malformed_function_call"
        r"|(error parsing|failed to parse) tool call"
    ),
    Failure.QUOTA: (
        r"HTTP 402|\"code\": 402|insufficient[ _](quota|balance|credits|funds)|billing_(error|hard_limit)"
        r"|credit balance|spend(ing)? limit|API usage limits|RequestsPerDay"
        r"|exceeded your current quota(?!.{0,2000}(RESOURCE_EXHAUSTED|retry))"  # Gemini says it of a minute's, too.
    ),
    Failure.RATE_LIMIT: r"HTTP 429|rate_limit_(exceeded|error)|tokens per min",
    Failure.OVERFLOW: (
        r"context[ _](length|size|window|limit)|(prompt|input) is too long|maximum (number of tokens|prompt length)"
        r"|maximum model length|model token limit|reduce the length of the messages|HTTP 413|request_too_large"
    ),
}
_TOOLS = re.compile(r"\btool|function.call", re.IGNORECASE)
_LACKING = re.compile(
    r"not (\w+ )?(support|enabled|available|allowed|permitted)|n't support|unsupported|unrecognized|no endpoints"
    r"|unknown (field|param)|requires --",
    re.IGNORECASE,
)
_WAIT = re.compile(r"(?:try again|retry) in (\d+(?:\.\d+)?)s\b")
# Roughly where tokenizers split text before they look anything up, so a text has at least as many tokens.
_PIECE = re.compile(r"[^\w\n]?[^\W\d]+|\d{1,3}| ?[^\w\s]+")
_SMALLEST_CUT = 1024  # Ollama keeps half of its window, which was never below 2,048 tokens.


def diagnosed(result: DispatchResult, request: DispatchRequest, spec: ProviderSpec) -> DispatchResult:
    """The result with its real cause, and the setting to change if there is one. The server's words are kept."""
    if result.failure in _REFUSALS:
        return _refused(result, request, spec)
    counted = sum(result.usage) - result.usage.output_tokens
    if not spec.vendor and _was_cut(request, counted):
        error = f"the server cut the prompt to fit its context window: it read only {counted} tokens"
        fix = "raise the server's window (for Ollama, OLLAMA_CONTEXT_LENGTH), and set `context_tokens` to it"
        return _unsupported(result._replace(error=error), spec, fix)
    return result


def _refused(result: DispatchResult, request: DispatchRequest, spec: ProviderSpec) -> DispatchResult:
    matches = (cause for cause, words in _CAUSES.items() if re.search(words, result.error, re.IGNORECASE))
    cause = next(matches, None)
    if cause is Failure.BAD_GENERATION:  # The model did run, so its cost is not the zero of a refusal.
        return result._replace(failure=cause, cost_usd=None)
    if cause is Failure.RATE_LIMIT and result.retry_after is None and (wait := _WAIT.search(result.error)):
        return result._replace(failure=cause, retry_after=float(wait[1]))
    if cause:
        return result._replace(failure=cause)
    if spec.kind == "openai-chat" and re.search(r"v1/responses|Responses API", result.error):
        return _unsupported(result, spec, "set `kind: openai-responses`")
    if request.toolset and _TOOLS.search(result.error) and _LACKING.search(result.error):
        return _unsupported(result, spec, "use a model that has tool calls, or set `tools: false`")
    return result


def _unsupported(result: DispatchResult, spec: ProviderSpec, fix: str) -> DispatchResult:
    error = f'{result.error}\nFix: {fix} on "{spec.name}" in providers.yaml'
    return result._replace(failure=Failure.UNSUPPORTED, error=error)


def _was_cut(request: DispatchRequest, counted: int) -> bool:
    """Whether the server counted fewer tokens than any tokenizer could make of what was sent."""
    if counted < _SMALLEST_CUT:
        return False
    arguments = (call.arguments for message in request.messages for call in message.tool_calls)
    sent = "\n".join([request.system, request.prompt, *(message.text for message in request.messages), *arguments])
    at_a_window = (counted + 4) % _SMALLEST_CUT <= 8  # Such a count is suspect already, and gets no margin.
    needed = counted if at_a_window else counted * 1.25
    return len(sent) / 4 > needed and len(_PIECE.findall(sent)) > needed

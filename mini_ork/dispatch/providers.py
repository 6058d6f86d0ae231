"""The seam between the engine and models: provider kinds, dispatch backends, and one attempt at a call."""

from collections.abc import Callable

from mini_ork.dispatch.calls import DispatchRequest, DispatchResult, Failure, Price, ProviderSpec, Transport, Usage
from mini_ork.errors import DiskFull, FolderLost, MiniOrkError
from mini_ork.registry import Registry
from mini_ork.secrets.vault import without_key

__all__ = [
    "DispatchRequest",
    "DispatchResult",
    "Failure",
    "Price",
    "ProviderSpec",
    "Usage",
    "dispatch",
    "register_dispatch_backend",
    "register_provider_kind",
]

Builder = Callable[..., ProviderSpec]
KINDS: Registry[Builder] = Registry(
    "provider kind",
    {
        "anthropic": "mini_ork.dispatch.backends.anthropic",
        "anthropic-native": "mini_ork.dispatch.agents.claude",
        "codex-native": "mini_ork.dispatch.agents.codex",
        "opencode-native": "mini_ork.dispatch.agents.opencode",
        "executable": "mini_ork.dispatch.backends.executable",
        "openai-chat": "mini_ork.dispatch.backends.openai_chat",
        "scripted": "mini_ork.dispatch.backends.scripted",
    },
)
BACKENDS: Registry[Transport] = Registry("dispatch backend")
_ERROR_CHARACTERS = 2000


def register_provider_kind(kind: str, builder: Builder) -> None:
    """`builder(name, cfg, **kwargs)` turns an entry of providers.yaml into a lane. `kwargs` holds `home`."""
    KINDS.register(kind, builder)


def register_dispatch_backend(model: str, fn: Transport) -> None:
    """`fn(request, spec)` answers for the lane named `model`, in place of its kind's transport."""
    BACKENDS.register(model, fn)


def dispatch(request: DispatchRequest, spec: ProviderSpec) -> DispatchResult:
    """One attempt. Every fault comes back as the result's `failure`; but for Cancelled and those of the machine."""
    try:
        result = without_key(_priced(_call(request, spec), spec), spec)
    except (DiskFull, FolderLost):
        raise
    except (Exception, SystemExit) as error:
        reason = error.message if isinstance(error, MiniOrkError) else f"{type(error).__name__}: {error}"
        result = without_key(DispatchResult(failure=Failure.ERROR, error=reason), spec)
        if KINDS.is_built_in(spec.kind) and spec.name not in BACKENDS and not isinstance(error, MiniOrkError | OSError):
            import traceback

            result = result._replace(trace=traceback.format_exc())
    # Shortened only now, since a key that was cut in two would not have been found.
    return result._replace(error=_shortened(result.error), model=result.model or spec.model)


def _call(request: DispatchRequest, spec: ProviderSpec) -> DispatchResult:
    transport = BACKENDS.get(spec.name) or spec.transport
    if transport is None:
        raise MiniOrkError(f'lane "{spec.name}" has neither a transport nor a dispatch backend')
    result = transport(request, spec)
    if not isinstance(result, DispatchResult):
        raise MiniOrkError(f'lane "{spec.name}" returned {type(result).__name__}, not a DispatchResult')
    return result._replace(failure=Failure(result.failure) if result.failure else None)


def _priced(result: DispatchResult, spec: ProviderSpec) -> DispatchResult:
    if spec.subscription:
        return result._replace(cost_usd=0.0)
    if result.cost_usd is None and spec.price is not None:
        return result._replace(cost_usd=spec.price.of(result.usage))
    return result


def _shortened(error: str) -> str:
    half = _ERROR_CHARACTERS // 2
    return error if len(error) <= _ERROR_CHARACTERS else f"{error[:half]} [...] {error[-half:]}"

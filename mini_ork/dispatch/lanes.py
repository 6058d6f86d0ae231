"""From a lane's name to the providers that answer for it, as agents.yaml and providers.yaml say."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.config.document import Document, KeyPath
from mini_ork.config.findings import Finding, FindingsError
from mini_ork.config.text import refuse_misspelt
from mini_ork.dispatch.providers import BACKENDS, KINDS, Price, ProviderSpec, Usage, lane_key
from mini_ork.errors import MiniOrkError
from mini_ork.registry import did_you_mean

_EXAMPLE = 'providers: {local: {kind: openai-chat, base_url: "http://127.0.0.1:8080/v1", model: MODEL}}'
_LIMITS = ("context_tokens", "max_tokens", "max_turns", "max_calls", "max_minutes", "max_concurrent")


class Lanes:
    """A home's lanes. A provider is built and checked when first asked for, so an unused one needs no key."""

    def __init__(self, home: Path, override: str | None, settings: Path | None = None) -> None:
        self._home = home
        self.override = override
        self._providers = _load(settings or home, "providers")
        self._agents = _load(settings or home, "agents")
        self._entries: dict[str, Any] = _without_notes(self._providers.get("providers", {}))
        self._aliases: dict[str, Any] = _without_notes(self._agents.get("lanes", {}))
        self._built: dict[str, ProviderSpec] = {}

    def chain(self, name: str) -> tuple[ProviderSpec, ...]:
        """The providers to try, in order, for a lane that a recipe names."""
        if self.override:
            return self.named(self.override)
        default = self._agents.get("default_lane")
        if name in self._names() or not default:
            return self.named(name)
        if default not in self._names():
            fix = did_you_mean(default, self._names()) or self._how_to_add()
            raise self._agents.error(("default_lane",), "unknown-lane", f'no lane is named "{default}"', fix)
        return self.named(default)

    def named(self, name: str) -> tuple[ProviderSpec, ...]:
        """The lane of exactly this name, with no default."""
        if name in self._aliases:
            return tuple(self._member(path, member) for path, member in _members(("lanes", name), self._aliases[name]))
        if name not in self._names():
            raise MiniOrkError(f'no lane is named "{name}"', self._how_to_name(name))
        return (self._provider(name),)

    def choices(self, name: str) -> list[str]:
        """The providers that routing may choose among for a lane that a recipe names. None, for a fallback chain."""
        lane = self._aliases.get(name if name in self._names() else self._agents.get("default_lane"))
        return list(dict.fromkeys(lane["choose"])) if isinstance(lane, dict) else []

    def leader(self, name: str) -> str | None:
        """The provider that is tried first for a lane that a recipe names. It needs no key."""
        lane = name if name in self._names() else self._agents.get("default_lane")
        return _members((), self._aliases.get(lane, lane))[0][1] if lane else None

    def in_use(self) -> list[str]:
        """The lanes that agents.yaml defines, and its default."""
        return [*self._aliases, *filter(None, [self._agents.get("default_lane")])]

    def has(self, name: str) -> bool:
        """Whether a lane or a provider has that very name."""
        return name in self._names()

    def choosing(self) -> list[str]:
        """The lanes that give routing a choice."""
        return [name for name in self._aliases if self.choices(name)]

    def providers(self, names: Iterable[str]) -> tuple[ProviderSpec, ...]:
        """The providers of these names, even where a lane has the same name."""
        return tuple(map(self._provider, names))

    def outline(self) -> list[object]:
        """Every name and what it stands for, with no provider's settings."""
        return [
            {name: _members((), lane) for name, lane in self._aliases.items()},
            self.choosing(),
            self._agents.get("default_lane"),
            sorted(self._provider_names()),
        ]

    @property
    def caps(self) -> dict[str, float]:
        """The spending caps that agents.yaml sets, in USD."""
        return {key: float("inf") if cap == "none" else cap for key, cap in self.setting("budget", {}).items()}

    def setting(self, key: str, default: Any = None) -> Any:
        """A key of agents.yaml."""
        return self._agents.get(key, default)

    def unpriced(self, name: str) -> FindingsError:
        message = f'the price of lane "{name}" is unknown, so no cap could hold'
        fix = "add `price: {input: 0, output: 0}` in USD for a million tokens, or set both caps to none"
        return self._providers.error(("providers", name, "model"), "unknown-price", message, fix)

    def _provider_names(self) -> set[str]:
        return {*self._entries, *BACKENDS}

    def _names(self) -> set[str]:
        return {*self._aliases, *self._provider_names()}

    def _how_to_add(self) -> str:
        return f"add a provider to {self._home / 'config' / 'providers.yaml'}, such as {_EXAMPLE}"

    def _how_to_name(self, name: str) -> str:
        if not self._provider_names():
            return self._how_to_add()
        if self.override:
            return did_you_mean(name, self._names())
        first, file = min(self._provider_names()), self._home / "config" / "agents.yaml"
        return f"in {file}, write `lanes: {{{name}: {first}}}` or `default_lane: {first}`; or pass --lane {first}"

    def _member(self, path: KeyPath, name: str) -> ProviderSpec:
        if name not in self._provider_names():
            fix = did_you_mean(name, self._provider_names()) or self._how_to_add()
            raise self._agents.error(path, "unknown-lane", f'providers.yaml has no provider named "{name}"', fix)
        return self._provider(name)

    def _provider(self, name: str) -> ProviderSpec:
        if name not in self._built:
            try:
                bare = ProviderSpec(name, reports_cost=True)  # A dispatch backend needs no entry.
                spec = _build(name, self._entries[name], self._home) if name in self._entries else bare
            except SettingError as error:
                path = ("providers", name, error.key)
                raise self._providers.error(path, "bad-provider", error.message, error.fix) from None
            self._built[name] = spec
        return self._built[name]


def load_lanes(home: Path, override: str | None = None, settings: Path | None = None) -> Lanes:
    """`override` is the lane that answers for every node. `settings` holds the two files, if the home does not."""
    return Lanes(home, override, settings)


class ListedPrice(NamedTuple):
    """A model's price in the list that the genai-prices library ships."""

    model: str
    vendor: str

    def of(self, usage: Usage) -> float | None:
        import genai_prices

        counts = usage._replace(input_tokens=sum(usage) - usage.output_tokens)  # The library's input holds the cached.
        price = genai_prices.calc_price(genai_prices.Usage(**counts._asdict()), self.model, provider_id=self.vendor)
        return float(price.total_price) if any(usage) else None


def with_listed_price(spec: ProviderSpec) -> ProviderSpec:
    """Fill in the listed price and context window: those at the lane's address, else its vendor's, else the maker's."""
    if spec.price is not None or spec.subscription or not spec.model:
        return spec
    from genai_prices import Usage, calc_price

    for url, vendor in dict.fromkeys([(spec.base_url or None, None), (None, spec.vendor or None), (None, None)]):
        with suppress(LookupError):
            found = calc_price(Usage(), spec.model, provider_api_url=url, provider_id=vendor)  # type: ignore[call-overload]
            window = spec.context_tokens or found.model.context_window
            return spec._replace(price=ListedPrice(spec.model, found.provider.id), context_tokens=window)
    return spec


class SettingError(MiniOrkError):
    """A builder cannot use the value of `key`. The user is shown its place in providers.yaml."""

    def __init__(self, key: str, message: str, fix: str) -> None:
        super().__init__(message, fix)
        self.key = key


class _Config(NamedTuple):
    """One file of the configuration, which need not exist."""

    document: Document | None

    def get(self, key: str, default: Any = None) -> Any:
        return (self.document.data or {}).get(key, default) if self.document else default

    def error(self, path: KeyPath, rule: str, message: str, fix: str) -> FindingsError:
        assert self.document
        return FindingsError([Finding(self.document.span(*path), rule, message, fix)])


def _load(home: Path, name: str) -> _Config:
    from mini_ork.config.schema import load_checked

    file = home / "config" / f"{name}.yaml"
    if not file.exists():
        refuse_misspelt(file)
        return _Config(None)
    return _Config(load_checked(file, name))


def _without_notes(entries: dict[str, Any]) -> dict[str, Any]:
    return {name: entry for name, entry in entries.items() if not name.startswith("x-")}


def _members(path: KeyPath, lane: Any) -> list[tuple[KeyPath, str]]:
    if isinstance(lane, dict):
        return _members((*path, "choose"), lane["choose"])
    return [(path, lane)] if isinstance(lane, str) else [((*path, index), name) for index, name in enumerate(lane)]


def _build(name: str, cfg: dict[str, Any], home: Path) -> ProviderSpec:
    """The kind's builder gives the transport. The keys that every kind has are filled in here."""
    spec = _call_builder(name, cfg, home)
    spec = spec._replace(
        name=name,
        kind=cfg["kind"],
        model=spec.model or cfg.get("model", ""),
        api_key_env=spec.api_key_env or cfg.get("api_key_env", ""),
        capabilities=frozenset({*spec.capabilities, *cfg.get("capabilities", ())}),
        price=Price(**_without_notes(cfg["price"])) if "price" in cfg else spec.price,
        home=home,
        subscription=cfg["billing"] == "subscription" if "billing" in cfg else spec.subscription,
        **{key: cfg[key] for key in _LIMITS if key in cfg},
    )
    if spec.transport is None and name not in BACKENDS:
        fix = "give the ProviderSpec a transport, or register a dispatch backend for this lane"
        raise SettingError("kind", f'the builder of "{spec.kind}" gave no way to call lane "{name}"', fix)
    _check_key(spec)
    return with_listed_price(spec)


def _call_builder(name: str, cfg: dict[str, Any], home: Path) -> ProviderSpec:
    kind = cfg["kind"]
    if kind not in KINDS:
        raise SettingError("kind", f'no provider kind is named "{kind}"', did_you_mean(kind, KINDS))
    fix = "check this entry, and the builder passed to register_provider_kind"
    try:
        spec = KINDS[kind](name, cfg, home=home)
    except MiniOrkError:
        raise
    except Exception as error:
        raise SettingError("kind", f'the builder of "{kind}" raised {type(error).__name__}: {error}', fix) from error
    if not isinstance(spec, ProviderSpec):
        raise SettingError("kind", f'the builder of "{kind}" did not return a ProviderSpec', fix)
    return spec


def _check_key(spec: ProviderSpec) -> None:
    key, variable = lane_key(spec), spec.api_key_env
    if variable and not key:
        message = f'lane "{spec.name}" needs a key, and {variable} is not set'
        raise SettingError("api_key_env", message, f"export it, or run `mini-ork vault set {variable}`")
    if not (key.isascii() and key.isprintable()):
        message = f"{variable} holds a line break or a character outside ASCII"
        raise SettingError("api_key_env", message, "set it again to the key alone")

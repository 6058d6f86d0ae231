"""Prices and context windows of known models, from the list that the genai-prices library ships."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from mini_ork.dispatch.calls import ProviderSpec, Usage


class ListedPrice(NamedTuple):
    model: str
    vendor: str

    def of(self, usage: Usage) -> float | None:
        import genai_prices

        counts = usage._replace(input_tokens=sum(usage) - usage.output_tokens)  # The library's input holds the cached.
        price = genai_prices.calc_price(genai_prices.Usage(**counts._asdict()), self.model, provider_id=self.vendor)
        return float(price.total_price) if any(usage) else None


def with_listed_price(spec: ProviderSpec) -> ProviderSpec:
    """As sold at the lane's address, else by its vendor, else by whoever makes the model."""
    if spec.price is not None or spec.subscription or not spec.model:
        return spec
    from genai_prices import Usage, calc_price

    for url, vendor in dict.fromkeys([(spec.base_url or None, None), (None, spec.vendor or None), (None, None)]):
        with suppress(LookupError):
            found = calc_price(Usage(), spec.model, provider_api_url=url, provider_id=vendor)  # type: ignore[call-overload]
            window = spec.context_tokens or found.model.context_window
            return spec._replace(price=ListedPrice(spec.model, found.provider.id), context_tokens=window)
    return spec

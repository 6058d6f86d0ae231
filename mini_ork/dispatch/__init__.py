"""Calls to models: lanes, routing, spending caps and providers, with the tools and sandboxes that models use."""

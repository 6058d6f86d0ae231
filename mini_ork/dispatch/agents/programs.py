"""The program behind each agent kind."""

PROGRAMS: dict[str, str] = {"anthropic-native": "claude", "codex-native": "codex", "opencode-native": "opencode"}

"""`kind: llm_judge`, as the reviewer node that it amounts to."""

from mini_ork.workflow.plan import Node, Verifier

KIND = "llm_judge"


def judge_node(contract: Verifier, host: Node | None = None) -> Node:
    """`host` is the verifier's own node, whose time, retries and variables apply."""
    node = (host or Node("", ""))._replace(name=contract.name, type="reviewer", judges=True, edits=False, outputs=())
    minutes = node.timeout_minutes or (contract.timeout_seconds or 600) / 60
    return node._replace(lane=contract.settings.get("model_lane"), prompt=None, timeout_minutes=minutes)

"""Plans that run only a part of a recipe: a subgraph's child, and the `accept` step alone.

A run's stored module applies the narrowing itself, so that no way of resuming can start the steps that were left out.
Stored modules therefore import these functions by name.
"""

from collections.abc import Callable

from mini_ork.workflow.plan import ACCEPT, PLAN_FILE, Contract, Plan, Role, Step

VERIFY_RETENTION_DAYS = 7


def narrowed(module: bytes, narrowing: Callable[[Plan], Plan]) -> bytes:
    """The source of a run module, extended to apply one of the functions below to its plan."""
    name = narrowing.__name__
    return module + f"\n\nfrom {__name__} import {name}\n\nPLAN = {name}(PLAN)\n".encode()


def as_child(plan: Plan) -> Plan:
    """A child ends at `accept`: its publisher and what follows never start, and its files stay in its directory."""
    steps = tuple(step._replace(then=()) if step.role is Role.ACCEPT else step for step in plan.steps)
    return plan._replace(steps=steps, contract=plan.contract._replace(path_template="${MINI_ORK_RUN_DIR}/accepted"))


def accept_alone(plan: Plan) -> Plan:
    """Judge finished work again.

    Some nodes stay, on standby and with nothing to wake them: verifiers take their environment and time limit from
    their nodes, and the path of the run's plan from the planner, unless that is the usual path.
    """
    planner = plan.planner if plan.plan_path != PLAN_FILE else None
    kept = [
        Step(step.function, step.node, gates=step.gates, standby=True)
        for step in plan.steps
        if step.node and (step.node.verifier or step.name == planner)
    ]
    accept = plan.step(ACCEPT)
    return plan._replace(
        steps=(*kept, Step(accept.function, gates=accept.gates, role=Role.ACCEPT)),
        contract=plan.contract._replace(path_template=Contract._field_defaults["path_template"]),
        planner=planner,
        producer=None,
        max_parallel_runs=None,
    )


def for_any_change(plan: Plan) -> Plan:
    """For `mini-ork verify`: a recipe's contract, without the files that only its nodes could have written."""
    plan = accept_alone(plan._replace(planner=None))
    contract = plan.contract._replace(
        expected_artifact="patch",
        source_artifact=None,
        artifact=None,
        outputs=tuple(each for each in plan.contract.outputs if each.in_repository),
        retention_days=VERIFY_RETENTION_DAYS,
    )
    return plan._replace(contract=contract)

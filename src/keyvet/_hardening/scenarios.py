"""The seed corpus of a task whose suites do more than call its entry point on plain values.

The lead program is run on each repaired suite while all that is done to it is recorded. Each call of a function in that
record becomes a scenario, and so does the life of each object. Linked lists and trees are taken by their values.
Anything that involves another kind of object is passed over, and stays in the carried suite.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from keyvet._audit.panel import Panel
from keyvet._audit.safeguards import allows_several_answers
from keyvet._generation.dictionary import children
from keyvet._generation.inputs import POOLED_CALL_STEPS, Input, Origin
from keyvet._generation.invocations import Invocation, Values
from keyvet._generation.scenario_format import INSTANCE, Checks, ScenarioFormat
from keyvet._generation.trees import Tree
from keyvet._guest.program.recording import NODES, OBJECT
from keyvet._hardening.corpus import SeedCorpus
from keyvet._hardening.other_shapes import accept_other_shapes
from keyvet._languages.coverage import CoverageProgram
from keyvet._languages.python.new_cases.comparison import Normalizer, ResultComparison, comparison_in
from keyvet._languages.python.new_cases.nodes import NodeClass
from keyvet._languages.python.new_cases.result_uses import AFTER, Use, uses_by_name
from keyvet._languages.python.new_cases.scenario_writer import ScenarioWriter
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.suites.plan import PythonPlan

SOLUTION = "Solution"
MAX_INVOCATIONS = 20
_TEMPLATES = {
    "len": f"len({INSTANCE})",
    "str": f"str({INSTANCE})",
    "getitem": f"{INSTANCE}[{{}}]",
    "setitem": f"{INSTANCE}[{{}}] = {{}}",
    "contains": f"({{}} in {INSTANCE})",
    "call": f"{INSTANCE}({{}})",
}
_NAME = re.compile(r"[A-Za-z]\w*(\.[A-Za-z]\w*)?")


class _Event(NamedTuple):
    """One thing that a suite did to the program. `owner` and `made` are the numbers of objects."""

    invocation: Invocation
    # The function, method or attribute, which the suite's text names too.
    name: str
    result: Any
    arguments_after: list[Any]
    owner: int | None
    made: int | None


@dataclass
class _Seeds:
    """The scenarios of some suites, and all the events in them by their path."""

    scenarios: list[tuple[PythonPlan, Values]] = field(default_factory=list)
    events: defaultdict[str, list[_Event]] = field(default_factory=lambda: defaultdict(list))


def needs_scenarios(corpus: SeedCorpus) -> bool:
    """Whether most suites make more than plain calls of the entry point, or it only ever works in place."""
    plans = [plan for plan in corpus.repaired if isinstance(plan, PythonPlan)]
    if not plans or any(plan.listens or plan.needs_shared for plan in plans):
        return False
    is_in_place = set(corpus.vetted.values()) == {encoding.NONE}
    return is_in_place or 2 * len(corpus.beyond_plain_calls) > len(plans)


def scenario_corpus(panel: Panel, plain: SeedCorpus) -> SeedCorpus | None:
    """The corpus of scenarios that takes the place of the `plain` one, if the suites give any."""
    executor = panel.executor
    lead = panel.members[0]
    plans = [plan for plan in plain.repaired if isinstance(plan, PythonPlan)]
    examples = executor.examples
    seeds = _Seeds()
    uses = uses_by_name(plans, executor.task.entry_point)
    has_examples = isinstance(examples, PythonPlan) and examples.cases and not panel.task_facts.contradicted
    for plan in (examples, *plans) if has_examples else plans:
        assert isinstance(plan, PythonPlan)
        _add_scenarios(seeds, plan, executor.record(lead.code, plan), uses)
    names = list(dict.fromkeys(_first_name(scenario) for _, scenario in seeds.scenarios))
    if not names:
        return None
    function = executor.task.entry_point or names[0]
    if function != executor.task.entry_point:
        uses = uses_by_name(plans, function)
    form = _format_of(seeds, function, uses, partial(_is_open, panel, plans, uses))
    tolerance = comparison_in(plans, function, executor.task.atol).tolerance
    comparison = ResultComparison(Normalizer.EXACT, tolerance)
    writer = ScenarioWriter(function, plans[0], comparison, tuple(names), form.node_classes)
    corpus = SeedCorpus(form, writer, plain.decisions, plain.repaired, beyond_plain_calls=list(plain.repaired))
    corpus.disputed = plain.disputed

    by_text: dict[str, Input] = {}
    for plan, scenario in seeds.scenarios:
        origin = Origin.EXAMPLE if plan is examples else Origin.POOLED
        with suppress(ValueError):
            values = tuple(_with_plain_nodes(each, form) for each in scenario)
            given = form.from_values(values, origin)
            if given:
                given = by_text.setdefault(given.text, given)
                corpus.stated_inputs.setdefault(plan, set()).add(given)
                corpus.backing_tests[given.text] += 1
                if plan is examples or panel.trust.has_own_keys:
                    corpus.sure.add(given)
    _add_decided(corpus, form, by_text)
    corpus.inputs = list(by_text.values())
    marshalled = [given.marshalled for given in corpus.inputs]
    replies = executor.coverage.run(CoverageProgram(lead.source, function), marshalled, POOLED_CALL_STEPS)
    corpus.vetted = {given: reply.value for given, reply in zip(corpus.inputs, replies, strict=True) if reply.returned}
    for given in corpus.inputs:
        for result in corpus.decided_results(given) or ():
            corpus.vetted[given] = result
            corpus.sure.add(given)
    return corpus if corpus.vetted else None


def _add_decided(corpus: SeedCorpus, form: ScenarioFormat, by_text: dict[str, Input]) -> None:
    """Add each plain call that a person has named, as the suites would write it."""
    for name, arguments, keywords in corpus.decisions.calls_named:
        for template in (f"{name}({{}})", f"{SOLUTION}().{name}({{}})"):
            given = form.from_values((Invocation(template, arguments, keywords),), Origin.DECIDED)
            if given:
                by_text.setdefault(given.text, given)


def _first_name(scenario: Values) -> str:
    """The program's top-level name that a scenario starts from."""
    return str(re.split(r"\W", scenario[0].template.removeprefix(f"{INSTANCE} = "))[0])


# Reading the record.


def _add_scenarios(seeds: _Seeds, plan: PythonPlan, record: bytes, uses: dict[str, Use]) -> None:
    # Results that no suite looks at may be in the reference's own format, as what `encode` hands to `decode` is.
    private: list[Any] = []
    lives: dict[int, list[_Event]] = {}
    # An object whose life has a gap cannot be followed further.
    broken: set[int | None] = set()
    found: list[list[_Event]] = []
    texts = encoding.as_json(record) if encoding.list_length(record) else []
    for text in texts:
        owner, event = _event_in(str(text), names_solution=f"{SOLUTION}(" in plan.text)
        is_private = event and any(each in private for each in event.invocation.arguments)
        if event and uses.get(event.name) is Use.OTHER and isinstance(event.result, str | bytes | list | tuple):
            private.append(event.result)
        if event is None or is_private:
            broken.add(owner)
        elif event.made is not None:
            lives[event.made] = [event]
            found.append(lives[event.made])
        elif event.owner is None:
            found.append([event])
        elif event.owner in lives and event.owner not in broken:
            lives[event.owner].append(event)
    for events in found:
        events = events[:MAX_INVOCATIONS]
        if events[0].made is None or len(events) > 1:
            seeds.scenarios.append((plan, tuple(event.invocation for event in events)))
            for event in events:
                seeds.events[event.invocation.path].append(event)


def _event_in(text: str, names_solution: bool) -> tuple[int | None, _Event | None]:
    """The object that a recorded operation was on, if any, and the event if a scenario can repeat it."""
    match encoding.decode(text.encode(errors="replace")):
        case [[str(operation), subject, str(kind), str(name), list(keywords), result], before, after]:
            owner = _number_of(subject)
        case _:
            return None, None
    if not (isinstance(before, list) and isinstance(after, list)) or _holds_object(before):
        return owner, None
    if subject is not None and owner is None:  # a node's own fields are set as it is built
        return None, None
    if operation in ("getattr", "setattr") and before:
        name, before, after = str(before[0]), before[1:], after[1:]
    if not all(_NAME.fullmatch(str(each)) for each in (name or operation, *keywords)):
        return (None if operation == "getattr" else owner), None
    made = _number_of(result) if owner is None and name[:1].isupper() and "." not in name else None
    if kind == SOLUTION and operation == "call":  # its methods are functions, and no call bears on the next
        owner, template = None, f"{SOLUTION}().{name}({{}})" if names_solution else f"{name}({{}})"
    elif owner is None:
        if name[:1].isupper() and _nodes_in(result) and "." not in name:
            return None, None
        template = f"{INSTANCE} = {name}({{}})" if made is not None else f"{name}({{}})"
    elif name:
        template = INSTANCE + {"getattr": f".{name}", "setattr": f".{name} = {{}}"}.get(operation, f".{name}({{}})")
    elif operation in _TEMPLATES:
        template = _TEMPLATES[operation]
    else:
        return (owner if operation.startswith(("i", "del")) and operation != "iter" else None), None
    invocation = Invocation(template, tuple(before), tuple(keywords))
    return owner, _Event(invocation, name.rpartition(".")[2], result, after, owner, made)


def _number_of(value: Any) -> int | None:
    return value[OBJECT] if isinstance(value, dict) and type(value.get(OBJECT)) is int else None


def _holds_object(value: Any) -> bool:
    return _number_of(value) is not None or any(_holds_object(item) for _, item in children("[]", value))


def _nodes_in(value: Any) -> tuple[NodeClass, list[Any]] | None:
    """The class and the values of a recorded list or tree of nodes."""
    match value.get(NODES) if isinstance(value, dict) else None:
        case [str(name), str(value_field), list(links), list(levels)]:
            if all(str(each).isidentifier() for each in (name, value_field, *links)):
                return NodeClass(name, value_field, tuple(links)), levels
    return None


# Settling the format.


def _is_open(panel: Panel, plans: list[PythonPlan], uses: dict[str, Use], events: list[_Event]) -> bool:
    """Whether the text allows several answers, or the suites take other nodes than the reference leaves."""
    if allows_several_answers(panel.executor.task.prompt):
        return True
    name = events[0].name
    is_in_place = all(event.result is None for event in events)
    left = (value for event in events for value in (event.arguments_after if is_in_place else [event.result]))
    found = list(filter(None, map(_nodes_in, left)))
    if not found or uses.get(name + AFTER if is_in_place else name) is not Use.OTHER:
        return False
    node_class = found[0][0]
    return accept_other_shapes(panel, plans, name, node_class, [values for kind, values in found if kind == node_class])


def _format_of(
    seeds: _Seeds, function: str, uses: dict[str, Use], is_open: Callable[[list[_Event]], bool]
) -> ScenarioFormat:
    nodes: dict[str, NodeClass] = {}
    returned: dict[str, NodeClass] = {}
    for path, events in seeds.events.items():
        for event in events:
            pending = list(children(path, event.invocation.arguments))
            for place, value in pending:
                found = _nodes_in(value)
                if found:
                    nodes[place] = found[0]
                elif type(value) is list:
                    pending += children(place, value)
            found = _nodes_in(event.result)
            if found:
                returned[path] = found[0]
    # The helpers have one name each, so there is room for one class of lists and one of trees.
    classes = {each.is_tree: each for each in (*returned.values(), *nodes.values())}
    checks = {
        path: _checks_after(events, uses, returned.get(path), is_open(events)) for path, events in seeds.events.items()
    }
    return ScenarioFormat(function, checks, nodes, tuple(classes.values()))


def _checks_after(events: list[_Event], uses: dict[str, Use], returned: NodeClass | None, is_open: bool) -> Checks:
    """If several answers will do, which is `is_open`, only what the suites plainly compare is checked."""
    first = events[0]
    use = uses.get(first.name) if first.name else Use.WHOLE
    if first.made is not None:
        return Checks()
    if all(event.result is None for event in events):
        pairs = [zip(event.invocation.arguments, event.arguments_after, strict=False) for event in events]
        changed = {at for each in pairs for at, (before, after) in enumerate(each) if before != after}
        is_read = first.invocation.template == f"{INSTANCE}.{first.name}"
        after = uses.get(first.name + AFTER)
        has_nodes = any(_nodes_in(each) for event in events for each in event.invocation.arguments)
        if after in (None, Use.OTHER):
            changed = set() if is_open or (after and not has_nodes) else changed
            after = Use.WHOLE
        assert after
        return Checks("" if is_read and use else None, tuple(sorted(changed)), after.value)
    if use and returned:
        return Checks() if is_open else Checks(returned.reader)
    is_object = any(_holds_object(event.result) for event in events)
    if use in (None, Use.OTHER) or (is_object and use is Use.WHOLE):
        return Checks()
    assert use
    return Checks(use.value)


def _with_plain_nodes(invocation: Invocation, form: ScenarioFormat) -> Invocation:
    """The invocation with a list for each linked list, and a `Tree` for each tree. Raises ValueError if it has none."""

    def plain(path: str, value: Any) -> Any:
        if path not in form.nodes:
            return [plain(*each) for each in children(path, value)] if type(value) is list else value
        found = (form.nodes[path], []) if value is None else _nodes_in(value)
        if found is None or found[0] not in form.node_classes:
            raise ValueError("it is not made of these nodes")
        return Tree.from_levels(found[1]) if found[0].is_tree else found[1]

    return invocation.with_arguments(tuple(plain(*each) for each in children(invocation.path, invocation.arguments)))

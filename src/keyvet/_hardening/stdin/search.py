"""The search for a task's new inputs.

*Small* inputs find most mistakes. The search starts from the tiniest ones and those at the bounds, and goes on as a
fuzzer does: it makes an input from a new recipe, or from the recipe or the text of a *parent*, which is an input that
took a new branch, gave a new kind of answer or exposed a wrong program. It also looks for the places where the answer
changes, by halving the range of one number and by small changes. Only the lead runs on these inputs. Few of them are
validated, and fewer still meet the other programs, since that is what takes the time.

*Large* inputs find slow programs and overflow. Each costs seconds, so recipes are first tried at a modest size. Those
on which the lead, or a slow program that still passes, works hardest are then made as large as the bounds allow, in
turn with some standard shapes. One that a correct program is too slow for is made smaller.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import count, islice, zip_longest

from keyvet._core.observations import RETURNED, Outcome
from keyvet._core.tasks import Program
from keyvet._generation.expressions import variables_in
from keyvet._generation.inputs import Origin
from keyvet._generation.stable_random import StableRandom
from keyvet._generation.stdin.assumed import ends_of_edges
from keyvet._generation.stdin.checking import violation
from keyvet._generation.stdin.generator import Generator
from keyvet._generation.stdin.grammar import Block
from keyvet._generation.stdin.reading import read, split_lines
from keyvet._generation.stdin.recipes import Recipe, Size
from keyvet._generation.stdin.variation import slider_in, vary
from keyvet._hardening.stdin.cases import LARGE_BYTES, Case, Role
from keyvet._hardening.stdin.gates import Gates
from keyvet._hardening.stdin.limits import is_slow
from keyvet._hardening.stdin.selection import is_usual, kind_of_answer

TRIALS, LARGE = "trials of large inputs", "large inputs"
# Many proposals are repeats where a task has few inputs.
MAX_PROPOSALS_PER_INPUT = 4
MAX_TINIEST = 30
MAX_EDGES_AMONG_TINIEST = 12
MAX_PARENT_BYTES = 600
MIN_SLIDING_RANGE = 4
MAX_HALVINGS = 40
MAX_TRIALS = 30
MAIN_GRAPH_SHAPES = 4
# Every input is validated before it is run for as long as fewer than this share are valid.
MIN_VALID_SHARE = 0.8
# A wrong program is no longer run once this many inputs expose it.
ENOUGH_EXPOSING = 4
MAX_TARGETS = 6
# A large input that is too slow or too long is made again at this share of its size, a few times.
SHRINKING = 0.4
MAX_SHRINKINGS = 4
# Several shapes at a tenth of the largest size catch more than two at the full size, which may be all that would fit.
SHARE_OF_BYTES_LEFT = 0.3
_SIZES = (Size.TINY, Size.SMALL, Size.SMALL, Size.SMALL, Size.MEDIUM, Size.MEDIUM, Size.LONG)
_PLAIN = {"count": "most", "order": "random", "kinship": "none", "graph": "random", "labels": "shuffled"}
_PLAIN_SCALES = ("wide", "ten", "hundred", "hundred", "thousand", "as in tests")
_NAMES = ("values", "order", "graph", "labels", "letters")
_SHAPES = (
    ("wide", "random", "random", "shuffled", "random"),
    ("most", "random", "path", "in order", "one letter"),
    ("as many as rows", "ascending", "star", "shuffled", "two letters"),
    ("all distinct", "random", "one clique", "shuffled", "within filler"),
    ("near top", "descending", "deep tree", "shuffled", "periodic"),
    ("least", "random", "path", "reversed", "nearly one letter"),
    ("wide", "ascending", "random tree", "shuffled", "letters of known words"),
    ("any magnitude", "descending", "dense part", "in order", "long runs"),
    ("ends", "zigzag", "caterpillar", "shuffled", "palindrome"),
    ("few", "random", "cycles", "shuffled", "few letters"),
)
_FULL = {
    "count": "most",
    "length": "most",
    "size": "small",
    "kinship": "none",
    "polygon": "jagged",
    "places": "most",
    "edges": "mostly single",
}


@dataclass(eq=False)
class Target:
    """A wrong program that passes the task's own tests, with the inputs that expose it and what it did on each."""

    program: Program
    exposed_by: dict[Case, Outcome]


class InputSearch:
    """`candidates` are the small inputs that the lead has answered, and `tried` counts all that were made."""

    def __init__(self, gates: Gates, generator: Generator, own: list[Case], wrong: list[Program], seed: int) -> None:
        self.candidates: list[Case] = []
        self.tried = 0
        self.refused = 0
        self.targets = [Target(program, {}) for program in wrong]
        self._gates = gates
        self._generator = generator
        self._grammar = generator.grammar
        self._rng = StableRandom(f"searching {seed}")
        self._seeds = count(seed << 24)
        self._seen = {hash_of(case.text) for case in own}
        # The valid inputs that were made at the size of a trial, by their hash.
        self._trials: dict[int, Case] = {}
        self._parents = [case for case in own if case.text and case.size <= MAX_PARENT_BYTES]
        self._shown: set[Hashable] = set()
        self._outputs = Counter[bytes]()
        self._validated = 0
        self._traces = True
        self._proposals = self._propose()

    def add_supplied(self, case: Case) -> None:
        """Take an input from elsewhere that has passed the gates."""
        self._seen.add(hash_of(case.text))
        self._observe(case)

    def admits(self, case: Case) -> bool:
        """Whether a candidate passes the gates. Later recipes favour the choices of those that do."""
        is_admitted = self._is_valid(case) and self._gates.admits(case)
        if case.recipe and case.is_agreed is False and not case.is_too_slow:
            self._generator.chooser.note(case.recipe, False)
        return is_admitted

    def explore(self, name: str, most: int, until: float) -> None:
        """Try more small inputs, until `most` have been tried in all."""
        proposals = islice(self._proposals, MAX_PROPOSALS_PER_INPUT * most)
        for case in self._gates.budget.turns(name, until, proposals):
            if self.tried >= most:
                return
            if case:
                self._try(case)

    def large_inputs(self, most: int, max_bytes: int, trials_until: float, until: float) -> Iterator[Case]:
        """Inputs that pass the gates, as large as the bounds and the bytes allow, with the most promising first."""
        shapes = [self._shape(number, Size.TRIAL) for number in range(len(_SHAPES))]
        hardest = self._hardest_recipes(shapes, trials_until)
        # There may be time for only a few, and a graph's first shapes catch more than a second hard recipe does.
        early = MAIN_GRAPH_SHAPES - 1 if self._vertex_counts() else 0
        in_turn = zip_longest(shapes[early:], hardest)
        recipes = [*shapes[:early], *(each for pair in in_turn for each in pair if each)]
        found = 0
        scale = 1.0
        full_size = 1.0
        for number, recipe in enumerate(recipes):
            scale = min(scale, SHARE_OF_BYTES_LEFT * max_bytes / full_size)
            for _ in self._gates.budget.turns(f"{LARGE} {number}", until, range(MAX_SHRINKINGS)):
                case, may_shrink = self._large_input(recipe.resized(Size.LARGEST, scale))
                if case:
                    found += 1
                    max_bytes -= case.size
                    full_size = max(case.size / scale, full_size)
                    yield case
                if not may_shrink:
                    break
                scale *= SHRINKING
            if self._gates.budget.was_cut(f"{LARGE} {number}"):
                self._gates.budget.timings[LARGE] = found
                return
            if found == most or max_bytes < LARGE_BYTES:
                return
            # Another shape may be easier, but is unlikely to be far easier.
            scale = min(1.0, scale / SHRINKING)

    # Small inputs.

    def _propose(self) -> Iterator[Case | None]:
        for number, text in enumerate(sorted(self._generator.tiniest(MAX_TINIEST), key=len)):
            yield self._new(text, "one of the tiniest inputs", Role.EDGE if number < MAX_EDGES_AMONG_TINIEST else None)
        for values in ("least", "most", "ends"):
            for size, counts in ((Size.TINY, "least"), (Size.SMALL, "most")):
                choices = {"values": values, "count": counts, "length": counts, "kinship": "none"}
                yield self._from_recipe(Recipe(next(self._seeds), size, choices, is_uniform=True), Role.EDGE)
        rng = self._rng
        while True:
            way = rng.below(40)
            parent = rng.choice(self._parents[-rng.between(1, len(self._parents)) :]) if self._parents else None
            if parent and way < 3 and parent.size <= MAX_PARENT_BYTES:
                yield from self._at_a_change(parent)
            elif parent and way < 16 and parent.size <= MAX_PARENT_BYTES:
                text = vary(self._grammar, parent.text, self._generator.dictionary, rng)
                child = self._new(text, "a small change to another input")
                if child:
                    child.parent = parent
                yield child
            elif parent and parent.recipe and way < 22:
                yield self._from_recipe(parent.recipe.varied(next(self._seeds), rng).resized(rng.choice(_SIZES)))
            elif way >= 34:
                choices = _PLAIN | {"values": rng.choice(_PLAIN_SCALES)}
                recipe = Recipe(next(self._seeds), rng.choice(_SIZES[1:]), choices, is_uniform=True)
                yield self._from_recipe(recipe, Role.PLAIN)
            else:
                yield self._from_recipe(Recipe(next(self._seeds), rng.choice(_SIZES)))

    def _at_a_change(self, parent: Case) -> Iterator[Case | None]:
        """Move one number of an input until the answer changes, by halving, and give the inputs on both sides.

        A program that is off by one is wrong only there. It gives None after each run, so that the clock is looked at.
        """
        slider = slider_in(self._grammar, parent.text, self._rng)
        if slider is None or slider.high - slider.low < MIN_SLIDING_RANGE:
            return
        near, end = slider.value, self._rng.choice((slider.low, slider.high))
        far = near + (end - near) // (1 << self._rng.below(abs(end - near).bit_length() // 2 + 1))
        if abs(far - near) < MIN_SLIDING_RANGE:
            return
        outputs = [self._output_for(slider.text_with(value)) for value in (near, near + (1 if far > near else -1), far)]
        # An answer that follows every change is watched only for a change of its kind.
        key: Callable[[bytes], Hashable] = bytes if outputs[0] == outputs[1] else kind_of_answer
        if not all(outputs) or key(outputs[0]) == key(outputs[2]):
            return
        for _ in range(MAX_HALVINGS):
            middle = (near + far) // 2
            if middle in (near, far):
                for value in (near, far):
                    yield self._new(slider.text_with(value), "just where the answer changes", Role.AT_A_CHANGE)
                return
            output = self._output_for(slider.text_with(middle))
            near, far = (middle, far) if output and key(output) == key(outputs[0]) else (near, middle)
            yield None

    def _output_for(self, text: str) -> bytes:
        """What the lead prints for an input that keeps to the grammar, or nothing."""
        if violation(self._grammar, text):
            return b""
        case = self._gates.suite.new_case(text, Origin.PROPOSED, "")
        self._gates.run_lead(case)
        return case.output

    def _from_recipe(self, recipe: Recipe, role: Role | None = None) -> Case | None:
        text = self._generator.make(recipe)
        case = self._new(text, str(recipe), role) if text else None
        if case:
            case.recipe = recipe
        return case

    def _new(self, text: str, how: str, role: Role | None = None) -> Case | None:
        if hash_of(text) in self._seen:
            return None
        self._seen.add(hash_of(text))
        if violation(self._grammar, text):
            return None
        case = self._gates.suite.new_case(text, Origin.PROPOSED, how)
        case.role = role
        return case

    def _try(self, case: Case) -> bool:
        self.tried += 1
        is_doubtful = self.refused > (1 - MIN_VALID_SHARE) * self._validated
        if is_doubtful and not self._is_valid(case):
            return False
        if self._gates.run_lead(case).kind is not RETURNED:
            if not case.is_too_slow and self._is_valid(case):
                self._gates.admits(case)  # which notes the dispute
            return False
        return self._observe(case)

    def _observe(self, case: Case) -> bool:
        """Learn what an input shows, and keep it if it may be valid."""
        gates = self._gates
        trace = gates.trace(gates.lead.code, case) if self._traces else None
        if trace:
            case.branches, case.steps = trace.features, trace.steps
        elif not self.candidates:  # it is too slow to be traced even on the first, tiny input
            self._traces = False
        exposed: dict[Target, Outcome] = {}
        for target in self._open_targets(slow=False):
            outcome = gates.exposes(case, target.program.code, gates.allowed[gates.lead])
            exposed |= {target: outcome} if outcome else {}
        traits = {*case.branches, kind_of_answer(case.output)}
        self._outputs[case.output] += 1
        if self._crosses_a_change(case):
            case.role = Role.NEAR_A_CHANGE
        if exposed or case.role is Role.NEAR_A_CHANGE or not traits <= self._shown:
            if not (gates.admits(case) if exposed else self._is_valid(case)):
                return False
            self._shown |= traits
            self._parents.append(case)
        for target, outcome in exposed.items():
            target.exposed_by[case] = outcome
            case.exposes.add(target.program.program_id)
        self.candidates.append(case)
        return True

    def _crosses_a_change(self, case: Case) -> bool:
        """Whether an input's answer is not its parent's, though one of the two is an answer that many inputs have."""
        before = (case.parent.output or case.parent.answer) if case.parent else case.output
        return before != case.output and (is_usual(before, self._outputs) or is_usual(case.output, self._outputs))

    def _is_valid(self, case: Case) -> bool:
        if case.is_valid is None:
            is_valid = self._gates.is_valid(case)
            self._validated += 1
            self.refused += not is_valid
            # An input with hardly any rows is valid whatever its choices.
            if case.recipe and not (is_valid and self._is_degenerate(case)):
                self._generator.chooser.note(case.recipe, is_valid)
        return bool(case.is_valid)

    def _is_degenerate(self, case: Case) -> bool:
        reading = None if case.is_large else read(self._grammar, split_lines(case.text))
        tables = [batch for batch in reading.batches if batch.is_table] if reading else []
        return any(len(column) < 2 for batch in tables for column in batch.columns.values())

    def _open_targets(self, slow: bool) -> list[Target]:
        targets = [each for each in self.targets if is_slow(each.program) == slow]
        return [each for each in targets if len(each.exposed_by) < ENOUGH_EXPOSING][:MAX_TARGETS]

    # Large inputs.

    def _shape(self, number: int, size: Size) -> Recipe:
        choices = dict(zip(_NAMES, _SHAPES[number], strict=True)) | _FULL
        # An input of several test cases is mostly made of one, which can then be as large as any may be.
        blocks = [each for each in self._grammar.repeats if isinstance(each, Block) and len(each.body) > 1]
        for at, field in enumerate(self._grammar.places, 1):
            if blocks and field in variables_in(blocks[0].count) and number % 3 != 2:
                choices[f"count {at}"] = "least"
            elif choices["graph"] == "one clique" and field in self._vertex_counts():
                choices[f"count {at}"] = "complete"
        return Recipe(next(self._seeds), size, choices, is_uniform=True)

    def _vertex_counts(self) -> set[object]:
        edges = filter(None, map(ends_of_edges, self._grammar.repeats))
        return {each for first, _ in edges for each in first.depends_on()}

    def _hardest_recipes(self, shapes: list[Recipe], until: float) -> list[Recipe]:
        """Climb towards the recipes that take most work. Any of the `shapes` that is unusable is mended or removed."""
        gates = self._gates
        worker = next((each.program for each in self._open_targets(slow=True)), gates.lead)
        earlier = sorted((each for each in self.candidates if each.recipe), key=lambda each: -each.steps)
        tried: list[Case] = []
        for turn, shape in gates.budget.turns(TRIALS, until, zip_longest(range(MAX_TRIALS), list(shapes))):
            recipe = shape or self._recipe_to_try(turn, tried, earlier)
            case = self._from_recipe(recipe)
            if shape and case and not self._is_usable(case):
                case = self._mended(shape, earlier)
                if case is None:
                    shapes[:] = [each for each in shapes if each is not shape]
            if case is None or not self._is_valid(case):
                continue
            self._trials[hash_of(case.text)] = case
            if self._try(case):
                trace = gates.trace(worker.code, case) if worker is not gates.lead else None
                case.steps = trace.steps if trace else case.steps
                tried.append(case)
        ranked = sorted([*tried, *earlier[:3]], key=lambda each: -each.steps)
        # The hardest for each kind of answer comes early, since a search often ends at once on only some kinds.
        firsts = list({kind_of_answer(each.output): each for each in reversed(ranked)}.values())
        ranked.sort(key=lambda each: each not in firsts[-3:])
        return [each.recipe for each in ranked if each.recipe and not any(each.recipe is shape for shape in shapes)]

    def _is_usable(self, case: Case) -> bool:
        """Whether a trial is valid, and agreed too if the programs have differed, as they do under a lax validator."""
        if not self._is_valid(case):
            return False
        return not self._gates.disputes.found or self._gates.admits(case) or case.is_too_slow

    def _mended(self, shape: Recipe, earlier: list[Case]) -> Case | None:
        """Change an unusable shape, by taking some choices from a small input that passed."""
        must_be_agreed = bool(self._gates.disputes.found)
        passed = [case for case in earlier if (case.is_agreed if must_be_agreed else case.is_valid)]
        valid = [case.recipe for case in passed if case.recipe and not self._is_degenerate(case)]
        if not valid:
            return None
        model = self._rng.choice(valid[:5]).choices
        for names in (("graph", "echo", "order"), ("values", "letters")):
            shape.choices |= {name: option for name, option in model.items() if name.startswith(names)}
            if shape.choices["graph"] == "cliques" and self._rng.below(2):
                shape.choices["graph"] = "one clique"
            case = self._from_recipe(shape)
            if case and self._is_usable(case):
                return case
        return None

    def _recipe_to_try(self, turn: int, tried: list[Case], earlier: list[Case]) -> Recipe:
        seed = next(self._seeds)
        sources = sorted(tried, key=lambda each: -each.steps)[:3] if turn % 2 else earlier[: 3 * turn]
        parent = self._rng.choice(sources).recipe if sources else None
        if parent is None:
            return Recipe(seed, Size.TRIAL, dict(_FULL))
        recipe = parent.varied(seed, self._rng).resized(Size.TRIAL)
        if turn % 2:
            recipe.is_uniform = False
        else:
            kept = {name: option for name, option in recipe.choices.items() if not name.startswith(("count", "length"))}
            recipe.choices = kept | {"count": "most", "length": "most"}
        return recipe

    def _large_input(self, recipe: Recipe) -> tuple[Case | None, bool]:
        """The recipe's input if it passes the gates, and else whether a smaller one might."""
        gates = self._gates
        text = self._generator.make(recipe)
        if text is None:
            return None, self._generator.was_too_large
        # Where the bounds are low, a trial was already as large as they allow.
        case = self._trials.pop(hash_of(text), None)
        if case in self.candidates:
            self.candidates.remove(case)
        if case is None:
            if hash_of(text) in self._seen:
                return None, False
            self._seen.add(hash_of(text))
            self.tried += 1
            case = gates.suite.new_case(text, Origin.PROPOSED, "")
        case.recipe, case.how = recipe, str(recipe)
        if not case.is_too_slow and gates.admits(case):
            return case, False
        gates.suite.release(case)
        # A rule that holds by chance, such as that no two circles meet, is kept more often by fewer rows.
        was_valid_when_smaller = not case.is_valid and any(2 * each.size < case.size for each in self._trials.values())
        return None, case.is_too_slow or was_valid_when_smaller


def hash_of(text: str) -> int:
    """What tells one input from another. White space at the ends of lines does not."""
    return hash("\n".join(map(str.rstrip, text.rstrip().split("\n"))) if len(text) <= 1 << 16 else text)

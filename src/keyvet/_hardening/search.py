"""The input search, which looks for inputs that expose a wrong program or take a new path through a correct one.

It works as a coverage-guided fuzzer does, in rounds:

1. Propose a batch of inputs. Most are random changes to a *parent*, which is a vetted input, an input that showed
   something new, or one that exposes a target which few others do. While they last, every other proposal is instead a
   boundary: a vetted input moved to a constant of the programs, or with its arguments at their least.
2. Drop those that were seen before, are outside the task's domain, or are of a kind that has proved too slow.
3. Run the correct programs, which gives each input its result and says whether they agree.
4. Hear the witnesses. Run each other target that is still *open*, which means that too few agreed inputs expose it.
5. Keep as a parent each agreed input with a feature, or a branch of any program, that none had before.

The search ends when it has tried its budget of inputs, has spent the steps that come with that budget, or can find few
new inputs. It never looks at the clock, so one seed always gives one result. It chooses nothing: every input that it
tried is left in `candidates`, for `_generation/selection.py`. Afterwards, `shrink` makes the chosen ones simpler.

Once the suite is frozen, `decide` takes the search up again with other targets, and only asks whether each can be
exposed at all. That is how held-out mutants are told from correct programs. The search is then no longer *thorough*: it
closes a target at the first agreed input, runs the other correct programs only on inputs that seem to expose one, and
stops when no target is open. It goes beyond its budget only while it has lately taken a new branch or exposed a target,
since nearly all the mutants that are left are correct.
"""

from collections import Counter
from collections.abc import Iterable

from keyvet._generation.features import each_bit
from keyvet._generation.input_mutator import InputMutator, corners
from keyvet._generation.inputs import Input, Origin
from keyvet._generation.invocations import Values
from keyvet._generation.selection import CandidateInput
from keyvet._generation.shrinking import simpler
from keyvet._generation.stable_random import StableRandom
from keyvet._hardening.differential import Target
from keyvet._hardening.domain import MAX_RESULT_BYTES, InputDomain
from keyvet._hardening.witnesses import Witnesses

# The inputs in a round. The first is smaller, since the programs may be slow.
ROUND_SIZE = 200
FIRST_ROUND_SIZE = 50
# Each input of the budget brings this many steps, so that slow programs get fewer inputs and not more time.
STEPS_PER_INPUT = 2_000
# Past its budget, a search that is deciding stops once it has tried this many times as many inputs as it had at its
# last find, or has had this many times the budget.
PATIENCE_FACTOR = 4
DECIDING_BUDGET_FACTOR = 2
# A target is closed once this many agreed inputs expose it.
ENOUGH_FOR_A_PROGRAM = 12
ENOUGH_FOR_A_MUTANT = 4
# Most targets fall to the first few inputs, so this many are tried before the rest.
FIRST_BATCH_SIZE = 24
# How many vetted inputs are moved to every constant of the programs.
BOUNDARY_SEEDS = 3
MAX_CORNERS = 60
# A feature is given up when the lead runs out of steps on most of the inputs that have it, and on at least this many.
MIN_COSTLY_INPUTS = 4
# How many times a chosen input is shrunk, and how many simpler versions are run each time.
MAX_SHRINKING_PASSES = 4
MAX_SHRINKS_IN_A_PASS = 16
# To tell a program that never ends from a slow one, it is run on a few inputs with this many times the budget.
RETRY_BUDGET_FACTOR = 100
SLOW_RETRIES = 3

# Inputs that are yet to be run, each with its features.
_Proposals = dict[Input, int]


class InputSearch:
    """One search for inputs that expose `targets`. Making it runs them on the pooled inputs."""

    def __init__(self, domain: InputDomain, targets: list[Target], rng: StableRandom, witnesses: Witnesses) -> None:
        # Every input that the lead has answered, and how many were proposed.
        self.candidates = list(domain.pooled)
        self.tried = 0
        self.domain = domain
        self._tester = domain.tester
        self._format = domain.corpus.input_format
        self._targets = targets
        self._rng = rng
        self._witnesses = witnesses
        self._is_thorough = True
        # The steps that the proposed inputs have taken.
        self._steps_spent = 0
        self._tried_at_last_find = 0
        self._mutator = InputMutator(domain.dictionary, rng)
        self._seen_texts = {each.input.text for each in domain.pooled}
        self._seeds = self._parents_among(domain.vetted)
        self._boundaries = self._boundary_inputs()
        # The inputs that showed something new, and all that they have shown.
        self._novel: list[Values] = []
        self._seen_branches = 0
        self._seen_features = 0
        self._costly_features = 0
        self._costly_counts = Counter[int]()
        self._features_tried: list[int] = []
        self._run_targets(rng.shuffled(domain.pooled))

    def try_supplied(self, supplied: list[Input]) -> Counter[str]:
        """Try inputs from elsewhere as if they had been proposed here. Gives how many came to each end."""
        counts = Counter[str]()
        proposals = {}
        for given in supplied:
            features = self.domain.features.of(given.values or ())
            if given.text in self._seen_texts:
                counts["known"] += 1
            elif self.domain.excludes(given, features):
                counts["invalid"] += 1
            else:
                proposals[given] = features
            self._seen_texts.add(given.text)
        valid = self._tester.valid_among(list(proposals))
        candidates = self._evaluate({given: proposals[given] for given in valid})
        self._run_targets(candidates)
        agreed = sum(each.is_agreed for each in candidates)
        return counts + Counter(invalid=len(proposals) - len(valid), unagreed=len(valid) - agreed, agreed=agreed)

    def run(self, budget: int) -> None:
        """Propose and try up to `budget` inputs."""
        while self._try_round(budget):
            pass

    def decide(self, targets: list[Target], budget: int) -> None:
        """Try to expose other targets, first with the inputs at hand and then with new ones."""
        self._targets = targets
        self._is_thorough = False
        agreed = [each for each in self.candidates if each.is_agreed]
        for start in range(0, len(agreed), ROUND_SIZE):
            for target in self._open_targets():
                self._tester.run_target(target, agreed[start : start + ROUND_SIZE])
        if any(target.exposed_by for target in targets):
            self._tried_at_last_find = self.tried
        while self._open_targets() and self.tried < max(budget, PATIENCE_FACTOR * self._tried_at_last_find):
            if not self._try_round(DECIDING_BUDGET_FACTOR * budget):
                return

    def retry_slow_targets(self) -> None:
        """Give far more steps to each wrong program that nothing exposes, on a few inputs that it did not finish."""
        for target in self._targets:
            slow = sorted((each for each in target.slowed_by if each.is_agreed), key=_size)
            stride = max(1, len(slow) // SLOW_RETRIES)
            for candidate in slow[::stride][: SLOW_RETRIES + 1]:
                if target.exposing_inputs:
                    break
                self._tester.run_target(target, [candidate], RETRY_BUDGET_FACTOR)

    def discount_overflows(self, remote: int) -> None:
        """Give an input with `remote` features no credit for a mutant that only crashes on it.

        Such a mutant has a smaller table than its original, and no other logic.
        """
        for target in self._targets:
            if target.is_known_wrong or target.is_witness:
                continue
            for candidate, reply in target.exposed_by.items():
                if candidate.features & remote and not reply.returned:
                    candidate.mutants &= ~target.bit

    def shrink(self, chosen: list[CandidateInput], risky: int) -> list[CandidateInput]:
        """Replace each proposed input with a simpler one that exposes whatever it was chosen to expose.

        No input gains a `risky` feature by this.
        """
        # By its index in `chosen`: the targets that an input is the first to expose.
        must_expose: dict[int, list[Target]] = {}
        for target in self._targets:
            first = next((index for index, each in enumerate(chosen) if each in target.exposed_by), None)
            if first is not None and chosen[first].input.origin is Origin.PROPOSED:
                must_expose.setdefault(first, []).append(target)
        chosen = list(chosen)
        for _ in range(MAX_SHRINKING_PASSES):
            for index, targets in list(must_expose.items()):
                shrunk = self._shrink_once(chosen[index], targets, barred=risky & ~chosen[index].features)
                if shrunk is None:
                    del must_expose[index]
                else:
                    chosen[index] = shrunk
        return list({each.input.text: each for each in chosen}.values())

    def _try_round(self, budget: int) -> bool:
        """Propose and try one batch, if `budget` has room for it. Gives whether there may be another."""
        if not self._seeds or self.tried >= budget or self._steps_spent >= budget * STEPS_PER_INPUT:
            return False
        size = ROUND_SIZE if self.tried else FIRST_ROUND_SIZE
        proposals = self._propose(min(size, budget - self.tried))
        steps_before, finds_before = self._tester.steps_spent, self._count_finds()
        self._run_targets(self._evaluate(proposals))
        self._steps_spent += self._tester.steps_spent - steps_before
        self.tried += len(proposals)
        if self._count_finds() > finds_before:
            self._tried_at_last_find = self.tried
        return len(proposals) > size // 5  # otherwise few new ones are to be had

    def _count_finds(self) -> int:
        """How many branches have been taken, and targets exposed."""
        return self._seen_branches.bit_count() + sum(bool(target.exposed_by) for target in self._targets)

    # Proposing.

    def _boundary_inputs(self) -> list[Values]:
        """The inputs at the programs' constants and at the corners. They are taken from the end."""
        seeds = self._rng.shuffled(self._seeds)[:BOUNDARY_SEEDS]
        if not seeds:
            return []
        at_constants = self._rng.shuffled([each for values in seeds for each in self._mutator.at_boundaries(values)])
        at_corners = self._rng.shuffled(list(corners(seeds[0])))
        return at_constants + at_corners[:MAX_CORNERS]

    def _parents_among(self, candidates: Iterable[CandidateInput]) -> list[Values]:
        """The values of those that are short enough to vary."""
        short = (each for each in candidates if len(each.input.text) <= self._format.max_characters)
        return [each.input.values for each in short if each.input.values]

    def _propose(self, count: int) -> _Proposals:
        """Up to `count` inputs that are new and worth running."""
        exposing = self._parents_among(each for target in self._rarely_exposed() for each in target.exposing_inputs)
        # The novel inputs are listed twice, so that they are drawn twice as often.
        sources = [parents for parents in (self._seeds, self._novel, self._novel, exposing) if parents]
        proposals: _Proposals = {}
        for turn in range(3 * count):
            if turn % 2 and self._boundaries:
                values = self._boundaries.pop()
            else:
                parents = self._rng.choice(sources)
                values = self._mutator.mutate(self._rng.choice(parents))
            new = self._format.from_values(values, Origin.PROPOSED)
            if new is None or len(new.text) > self._format.max_characters or new.text in self._seen_texts:
                continue
            self._seen_texts.add(new.text)
            features = self.domain.features.of(new.values)
            if features & self._costly_features or self.domain.excludes(new, features):
                continue
            proposals[new] = features
            if len(proposals) == count:
                break
        return proposals

    # Running, and learning from it.

    def _evaluate(self, proposals: _Proposals) -> list[CandidateInput]:
        """Run the correct programs on the proposals, and give those that could be cases."""
        tester = self._tester
        waiting = tester.valid_among(list(proposals))
        candidates = []
        while waiting:
            # Each overrun may cost a fraction of a second, so what they show is used at once.
            candidates += [
                each
                for each in tester.run_lead(waiting, patience=MIN_COSTLY_INPUTS)
                if len(each.expected) <= MAX_RESULT_BYTES
            ]
            costly = tester.costly
            done = waiting.index(costly[-1]) + 1 if len(costly) == MIN_COSTLY_INPUTS else len(waiting)
            self._learn_costly_features(
                [proposals[each] for each in costly], [proposals[each] for each in waiting[:done]]
            )
            waiting = [each for each in waiting[done:] if not proposals[each] & self._costly_features]
        for candidate in candidates:
            candidate.features = proposals[candidate.input]
        if self._is_thorough:
            tester.confirm(candidates)
            for candidate in candidates:
                self.domain.add_run_features(candidate)
        self.candidates += candidates
        return candidates

    def _learn_costly_features(self, costly: list[int], tried: list[int]) -> None:
        """Give up each feature that is nearly always too slow. Both lists hold the features of some inputs."""
        self._features_tried += tried
        self._costly_counts.update(bit for features in costly for bit in each_bit(features))
        for bit in {bit for features in costly for bit in each_bit(features)}:
            count = self._costly_counts[bit]
            if count >= MIN_COSTLY_INPUTS and 4 * count > 3 * sum(
                1 for features in self._features_tried if features & bit
            ):
                self._costly_features |= bit

    def _keep_novel(self, candidates: list[CandidateInput]) -> None:
        """Keep as a parent the shortest agreed input that shows each new branch or feature."""
        for candidate in sorted((each for each in candidates if each.is_agreed), key=_size):
            if candidate.branches & ~self._seen_branches or candidate.features & ~self._seen_features:
                self._novel += self._parents_among([candidate])
                self._seen_branches |= candidate.branches
                self._seen_features |= candidate.features

    def _run_targets(self, candidates: list[CandidateInput]) -> None:
        if self._is_thorough:
            self._witnesses.hear(candidates)
        batches = [candidates]
        if not self.tried:
            batches = [candidates[:FIRST_BATCH_SIZE], candidates[FIRST_BATCH_SIZE:]]
        for batch in batches:
            targets = self._open_targets()
            for target in targets:
                self._tester.run_target(target, batch)
            if not self._is_thorough:
                proposed = [each for each in batch if each.input.origin is Origin.PROPOSED]
                exposing = [each for each in proposed if any(each in target.exposed_by for target in targets)]
                self._tester.confirm(exposing)
        self._keep_novel(candidates)

    def _open_targets(self) -> list[Target]:
        return [each for each in self._rarely_exposed() if not each.is_witness]

    def _rarely_exposed(self) -> list[Target]:
        return [each for each in self._targets if len(each.exposing_inputs) < self._enough_for(each)]

    def _enough_for(self, target: Target) -> int:
        if not self._is_thorough:
            return 1
        return ENOUGH_FOR_A_PROGRAM if target.is_known_wrong or target.is_witness else ENOUGH_FOR_A_MUTANT

    # Shrinking.

    def _shrink_once(self, candidate: CandidateInput, targets: list[Target], barred: int) -> CandidateInput | None:
        """The shortest simpler version that exposes all the targets and has no `barred` feature, if one is found."""
        if any(target.exposed_by[candidate].is_costly for target in targets):
            return None  # a smaller input would let a slow program through
        versions = self._evaluate(self._shorter_versions(candidate.input, barred))
        for target in targets:
            self._tester.run_target(target, versions)
            versions = [each for each in versions if each in target.exposed_by]
            versions = [each for each in versions if not target.exposed_by[each].is_costly]
        self._witnesses.hear(versions)
        self.domain.mark_unvouched(versions)
        versions = [each for each in versions if each.is_agreed and not each.features & barred]
        if self.domain.avoids_luck:
            lucky = self.domain.lucky_among(versions)
            versions = [each for each in versions if each not in lucky]
        return min(versions, key=_size, default=None)

    def _shorter_versions(self, original: Input, barred: int) -> _Proposals:
        proposals: _Proposals = {}
        for values in simpler(original.values or ()):
            new = self._format.from_values(values, Origin.SHRUNK)
            if new is None or len(new.text) >= len(original.text):
                continue
            features = self.domain.features.of(new.values)
            if features & barred or self.domain.excludes(new, features):
                continue
            proposals[new] = features
            if len(proposals) == MAX_SHRINKS_IN_A_PASS:
                break
        return proposals


def _size(candidate: CandidateInput) -> tuple[int, str]:
    return len(candidate.input.text), candidate.input.text

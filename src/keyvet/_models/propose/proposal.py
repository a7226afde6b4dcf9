"""What `propose` can ask for, and what can come of one sample."""

from enum import StrEnum

from msgspec import UNSET, Struct, UnsetType

from keyvet._core.tasks import Row


class Ask(StrEnum):
    """What a model is asked for: the values of `--ask`."""

    INPUTS = "inputs"
    GENERATOR = "generator"
    PROPERTY = "property"
    CONTRACT = "contract"
    ASSERTIONS = "assertions"
    PROGRAMS = "programs"
    VALIDATORS = "validators"
    GENERATORS = "generators"

    @property
    def is_script(self) -> bool:
        """Whether it is a whole script for `harden --inputs`, which only a task that reads standard input can use."""
        return self in (Ask.VALIDATORS, Ask.GENERATORS)

    @property
    def is_rule(self) -> bool:
        """Whether it is code that has to be run, and so is no use unless it is whole."""
        return self.is_script or self in (Ask.GENERATOR, Ask.PROPERTY, Ask.CONTRACT)

    @property
    def file(self) -> str:
        """The name of the file that the usable proposals go to."""
        if self.is_script:
            return f"{self}.jsonl"
        return {Ask.CONTRACT: "tasks.jsonl", Ask.PROGRAMS: "programs.jsonl"}.get(self, "suites.jsonl")


class SampleOutcome(StrEnum):
    """What came of one sample."""

    USABLE = "usable"
    EMPTY = "empty"
    CUT_OFF = "cut_off"
    REFUSED = "refused"
    UNREADABLE = "unreadable"
    # It was run, and was not good enough.
    REJECTED = "rejected"
    # The budget or the recording had ended.
    UNASKED = "unasked"
    # No reply could have been used for its task.
    SKIPPED = "skipped"


class InputCounts(Struct, frozen=True, kw_only=True):
    """How many distinct inputs a sample gave, and what became of the others. A property has only the first count."""

    inputs: int
    repeated_inputs: int | UnsetType = UNSET
    unread_inputs: int | UnsetType = UNSET
    # Those that the task's own text gives as examples.
    example_inputs: int | UnsetType = UNSET


class ContractCounts(Struct, frozen=True, kw_only=True):
    """How a contract did on the task's examples, on spoiled copies of one, and on the task's own suite."""

    examples: int
    examples_from: str
    odd_inputs_refused: int
    own_inputs_refused: int


class Proposal(Struct):
    """What was made of one reply.

    `fields` are the columns of the row to write, and are empty if there is none. The rest is for samples.jsonl.
    """

    outcome: SampleOutcome
    why: str = ""
    fields: Row = {}
    input_counts: InputCounts | None = None
    contract_counts: ContractCounts | None = None

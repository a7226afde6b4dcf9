"""Make an input from a grammar and a recipe, or make all the tiniest inputs that there are.

The generator aims at a valid input, but does not promise one: what it gives must still be checked.
"""

from collections.abc import Iterator
from itertools import chain, count
from typing import Any

from keyvet._generation.expressions import Number, evaluate
from keyvet._generation.stable_random import StableRandom
from keyvet._generation.stdin import conditions
from keyvet._generation.stdin.assumed import cell_field
from keyvet._generation.stdin.checking import violation
from keyvet._generation.stdin.columns import Context, Dictionary, TooLarge, Unsatisfiable
from keyvet._generation.stdin.grammar import Block, Choice, Field, Grammar, Line, Part, Repeat, Run, fields_of_lines
from keyvet._generation.stdin.reading import text_of
from keyvet._generation.stdin.recipes import Chooser, Recipe, Size
from keyvet._generation.stdin.tables import Table

# A row that is not just a line of a table takes about as long to make as this many tokens do.
TOKENS_PER_INNER_TABLE = 10
MIN_BYTES_PER_TOKEN = 3
# An input has at most this many tokens for each that its recipe's size allows a count, so that small ones stay small.
TOKENS_PER_COUNT = 40
MIN_ROOM = 1500
MAX_WIDTH = 40
# An enumeration is given up after this many inputs for each one that is wanted.
MAX_TRIES_PER_INPUT = 10


class Generator:
    """Makes inputs of one grammar, of at most `max_bytes` each."""

    def __init__(self, grammar: Grammar, dictionary: Dictionary, max_bytes: int) -> None:
        self.grammar = grammar
        self.dictionary = dictionary
        self.chooser = Chooser()
        self.max_bytes = max_bytes
        # Whether the latest input was given up for its size.
        self.was_too_large = False

    def make(self, recipe: Recipe) -> str | None:
        """The recipe's input, or None if its choices allow none or it is too large. Its choices are completed."""
        return self._write(recipe, StableRandom(f"input {recipe.seed}"), width=0)

    def tiniest(self, most: int) -> list[str]:
        """All the valid inputs whose counts and values are among the least few, for the widest "few" that fits."""
        found: list[str] = []
        for width in range(1, MAX_WIDTH):
            inputs = self._enumerate(width, most)
            if inputs is None or (inputs and len(inputs) == len(found)):
                break
            found = inputs
        return found

    def _enumerate(self, width: int, most: int) -> list[str] | None:
        odometer = _Odometer()
        inputs: dict[str, None] = {}
        for tries in count():
            text = self._write(Recipe(0, Size.TINY), odometer, width)
            if text is not None and not violation(self.grammar, text):
                inputs[text] = None
            if len(inputs) > most or tries > MAX_TRIES_PER_INPUT * most:
                return None
            if not odometer.advance():
                break
        return list(inputs)

    def _write(self, recipe: Recipe, rng: StableRandom, width: int) -> str | None:
        room = min(self.max_bytes // MIN_BYTES_PER_TOKEN, max(TOKENS_PER_COUNT * recipe.size, MIN_ROOM))
        context = Context(self.grammar, recipe, self.chooser, self.dictionary, rng, room, width)
        writer = _Writer(context)
        try:
            writer.write_rows(self.grammar.parts, None, 1)
        except (Unsatisfiable, ArithmeticError) as error:
            self.was_too_large = isinstance(error, TooLarge)
            return None
        text = text_of(writer.lines)
        self.was_too_large = len(text) > self.max_bytes
        return None if self.was_too_large else text


class _Odometer(StableRandom):
    """In place of random draws, gives each possible sequence of them in turn."""

    def __init__(self) -> None:
        super().__init__("odometer")
        # Each draw of the present sequence, with how many values it has.
        self._draws: list[list[int]] = []
        self._at = 0

    def below(self, stop: int) -> int:
        if self._at == len(self._draws):
            self._draws.append([0, stop])
        self._at += 1
        return self._draws[self._at - 1][0]

    def advance(self) -> bool:
        """Go on to the next sequence, if there is one."""
        self._at = 0
        while self._draws and self._draws[-1][0] + 1 >= self._draws[-1][1]:
            self._draws.pop()
        if self._draws:
            self._draws[-1][0] += 1
        return bool(self._draws)


class _Writer:
    """Writes the lines of one input."""

    def __init__(self, context: Context) -> None:
        self.lines: list[list[str]] = []
        self._context = context
        self._values: dict[Any, Number] = {}
        self._room = context.room
        # Where each count was written, until something that it counts has been. Till then it can be changed.
        self._open_counts: dict[object, tuple[list[str], int]] = {}
        self._tables: list[Table] = []
        self._taken: dict[conditions.Distinct, set[object]] = {}

    def write_rows(self, parts: list[Part], block: Block | None, repeats: int) -> None:
        """Write a block, or the whole input. It occurs about `repeats` times."""
        table = self._table(fields_of_lines(parts), block, repeats)
        columns = table.tokens()
        if block and block.is_table:
            self.lines += map(list, zip(*columns, strict=True))
        elif block and len(parts) == 1 and isinstance(parts[0], Choice):
            self.lines += self._choices(parts[0], table.rows, repeats)
        else:
            self._write_each_row(parts, block, table, dict(zip(fields_of_lines(parts), columns, strict=True)), repeats)
        if block and not self._context.width:
            self._impose_on_grid(block, table.rows)
        if block and block.ending:
            self.lines.append(block.ending)

    def _write_each_row(
        self, parts: list[Part], block: Block | None, table: Table, tokens: dict[Field, list[str]], repeats: int
    ) -> None:
        inner = [each for each in (block.conditions if block else ()) if isinstance(each, conditions.Distinct)]
        self._taken |= {each: set() for each in inner if not set(each.fields) <= tokens.keys()}
        repeats *= table.rows
        tables_before = len(self._tables)
        for row in range(table.rows):
            if block:
                self._values[block.index] = row + 1
                del self._tables[tables_before:]
            for part in parts:
                if isinstance(part, Block):
                    self.write_rows(part.body, part, repeats)
                elif isinstance(part, Choice):
                    self.lines += self._choices(part, 1, repeats)
                else:
                    self._write_line(part, {field: tokens[field][row] for field in part.fields}, repeats)

    def _write_line(self, line: Line, tokens: dict[Field, str], repeats: int) -> None:
        written: list[str] = []
        self.lines.append(written)
        for item in line.items:
            if isinstance(item, Run):
                written += chain.from_iterable(zip(*self._table(item.fields, item, repeats).tokens(), strict=True))
            else:
                self._values[item] = item.number(tokens[item])
                self._open_counts[item] = written, len(written)
                written.append(tokens[item])

    def _choices(self, choice: Choice, rows: int, repeats: int) -> Iterator[list[str]]:
        rng = self._context.rng
        tags = list(choice.lines)
        if self._context.choose("kinds", {"even": 3, "mostly one": 2}) == "mostly one":
            tags += [rng.choice(tags)] * 8
        order = [tags[rng.below(len(tags))] for _ in range(rows)]
        by_tag = {}
        for tag, line in choice.lines.items():
            table = self._filled(line.fields, Run(order.count(tag), line.fields), order.count(tag), repeats, True)
            by_tag[tag] = zip(*table.tokens(), strict=True)
        return (list(next(by_tag[tag])) for tag in order)

    def _table(self, fields: list[Field], repeat: Repeat | None, repeats: int) -> Table:
        if repeat is None:
            return self._filled(fields, None, 1, repeats, True)
        if repeat.hidden_count:
            hidden = self._filled([repeat.hidden_count], None, 1, repeats, True)
            self._values[repeat.hidden_count] = hidden.values[repeat.hidden_count][0]
        rows = int(evaluate(repeat.count, self._values))
        place = self._open_counts.pop(repeat.count, None)
        table = self._filled(fields, repeat, rows, repeats, is_exact=not (place or repeat.hidden_count))
        if place and table.rows != rows:
            line, at = place
            line[at] = str(table.rows)
            self._values[repeat.count] = table.rows
        self._tables.append(table)
        return table

    def _filled(self, fields: list[Field], repeat: Repeat | None, rows: int, repeats: int, is_exact: bool) -> Table:
        self._room -= rows * max(len(fields), 1) + TOKENS_PER_INNER_TABLE * (repeats > 1)
        if self._room < 0:
            raise TooLarge
        if rows < 0:
            raise Unsatisfiable
        table = Table(fields, repeat, rows, repeats, self._context, self._values, is_exact)
        table.fill(self._tables, self._taken)
        return table

    def _impose_on_grid(self, block: Block, rows: int) -> None:
        field = cell_field(block)
        wanted = [each for each in block.conditions if getattr(each, "field", None) is field]
        if not (field and wanted and rows):
            return
        is_words = field in block.own_fields
        grid = [list(line[0]) if is_words else line for line in self.lines[-rows:]]
        if not all(grid):
            raise Unsatisfiable
        rng = self._context.rng
        once = [each.cell for each in wanted if isinstance(each, conditions.Once)]
        others = [cell for cell in field.alphabet if cell not in once] or once
        if once:
            grid = [[rng.choice(others) if cell in once else cell for cell in row] for row in grid]
        margin = any(isinstance(each, conditions.Border) for each in wanted)
        missing = [each.cell for each in wanted if isinstance(each, conditions.Contains)]
        for cell in (*once, *(cell for cell in missing if not any(cell in row for row in grid))):
            row = grid[rng.between(margin, rows - 1 - margin) % rows]
            row[rng.between(margin, len(row) - 1 - margin) % len(row)] = cell
        try:
            for condition in wanted:
                if isinstance(condition, conditions.OfMatrix):
                    condition.impose(grid)
        except IndexError:
            raise Unsatisfiable from None
        self.lines[-rows:] = [["".join(row)] for row in grid] if is_words else grid

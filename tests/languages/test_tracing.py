"""Runs of standard-input programs with coverage, in the real sandbox."""

import pytest

from keyvet._core.cache import Cache
from keyvet._core.limits import Limits
from keyvet._core.tasks import Code, ProgramInput
from keyvet._languages.registry import Languages
from keyvet._sandbox.sandbox import Sandbox, layers_named
from tests.contests import needs

# Each loops as often as its input says, and fails if that is negative.
C = """#include <stdio.h>
int main() { int n; scanf("%d", &n); if (n < 0) return 1; for (volatile int i = 0; i < n; i++); puts("done"); }
"""
LOOPS = {
    "c": C,
    "cpp": C,
    "python": "n = int(input())\nassert n >= 0\nfor i in range(n):\n    pass\nopen(1, 'w').write('done')\n",
}
SORTS = """#include <algorithm>
#include <cstdio>
int a[64];
int main() { for (int i = 0; i < 64; i++) std::scanf("%d", a + i); std::sort(a, a + 64); }
"""
SPOILS_ITS_RECORD = """#include <stdio.h>
#include <unistd.h>
int main() {
  int size = 0; scanf("%d", &size);
  if (size) { FILE *file = fopen("keyvet.trace", "w"); while (size--) fputc(255, file); fclose(file); }
  _exit(0);
}
"""


@pytest.fixture(scope="module")
def tracer_of():
    with Sandbox(layers_named("auto"), Limits()) as sandbox, Cache(None) as cache:
        yield lambda language, source: Languages().get(language).tracer(Code(source, language), sandbox, cache.texts)


def trace(tracer, given, **limits):
    return tracer.run(ProgramInput(f"{given}\n"), Limits(**limits))


@pytest.mark.parametrize("language", [*(pytest.param(name, marks=needs(name)) for name in ("c", "cpp")), "python"])
def test_a_trace_repeats_and_tells_counts_apart_by_their_buckets(language, tracer_of):
    tracer = tracer_of(language, LOOPS[language])
    few, more, many = (trace(tracer, count) for count in (20, 24, 40))
    assert few == trace(tracer_of(language, LOOPS[language]), 20)
    assert few.features == more.features != many.features
    assert few.steps < more.steps < many.steps
    assert trace(tracer, -1) is None
    assert trace(tracer, 2 * 10**9, cpu_seconds=0.05) is None
    assert trace(tracer_of(language, "not a ( program"), 1) is None


@needs("cpp")
def test_the_standard_library_counts_as_steps_but_not_as_features(tracer_of):
    tracer = tracer_of("cpp", SORTS)
    ordered, mixed = (trace(tracer, " ".join(str(i * step % 64) for i in range(64))) for step in (1, 27))
    assert ordered.features == mixed.features and ordered.steps != mixed.steps


@needs("c")
def test_a_missing_malformed_or_huge_record_is_no_trace(tracer_of):
    tracer = tracer_of("c", SPOILS_ITS_RECORD)
    assert [trace(tracer, size) for size in (0, 5, 24, 2_000_008)] == [None] * 4


def test_other_languages_have_no_tracer(tracer_of):
    assert [tracer_of(name, "") for name in ("java", "javascript", "rust", "go")] == [None] * 4

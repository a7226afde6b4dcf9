"""The mutations and constants of programs that a toolchain builds."""

import random

import pytest

from keyvet._core.edits import apply
from keyvet._languages.python.language import PYTHON
from keyvet._languages.registry import Languages
from keyvet._languages.toolchains.package_python import PackagePython

CPP = """\ufeff// Lösung
#include <cstdio>
#define rep(i, a, b) for (int i = a; i < (b); ++i)
#define MAXN 100005
#define UNUSED 7001
typedef long long ll;
const ll INF = 1e18, MOD = 1000000007;
int a[MAXN];
int unused(int x) { return x + 7002; }
int main() {
  int n; ll k, sum = 0;
  scanf("%d %lld", &n, &k);
  rep(i, 0, n) scanf("%d", &a[i + 7003]);
  assert(n < 7004);
#ifndef ONLINE_JUDGE
  n = 7005;
#endif
  cerr << n + 7006;
  ll best = INF;
  sort(a, a + n);
  rep(i, 1, n) if (a[i] <= k && a[i] != 'x') { best = min(best, 1LL * a[i]); sum += 1LL * i * i % MOD; break; }
  if (n == 42) puts("none"); else printf("%lld\\n", best + sum);
}
"""
JAVA = """import java.util.*;
public class A {
  public static void main(String[] args) {
    long n = new Scanner(System.in).nextLong(), sum = 0;
    while (true) { if (sum > n) break; sum += Math.max(n, 2L); }
    System.out.println("sum " + sum);
  }
}
"""


def mutants(language, source, *reasons):
    edits = Languages().get(language).mutations(source, None)
    return [apply(source, [edit]) for edit in edits if not reasons or edit.reason in reasons]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("<= k", "< k", "comparison"),
        ("rep(i, 1, n)", "rep(i, 1, n - 1)", "boundary"),
        ("k && a", "k || a", "operator"),
        ("min(", "max(", "operator"),
        (" % MOD", "", "operator"),
        ("n == 42", "false", "branch"),
        ("break;", ";", "branch"),
        ("sort(a, a + n);", ";", "statement"),
        ("42", "43", "constant"),
        ("100005", "50002", "narrowed"),
        ("1e18", "1000000000.0", "narrowed"),
        ("1LL * i", "1 * i", "narrowed"),
    ],
)
def test_the_mistakes_in_a_cpp_program(old, new, reason):
    assert CPP.replace(old, new) in mutants("cpp", CPP, reason)


def test_a_type_that_a_format_depends_on_is_narrowed_only_with_the_format():
    [narrowed] = [each for each in mutants("cpp", CPP, "narrowed") if "long long" not in each]
    assert "%lld" not in narrowed and "1LL" not in narrowed and "1e18" not in narrowed
    assert all("ll k, sum" in each and "ll best" in each for each in mutants("cpp", CPP))


def test_input_asserts_debug_output_and_unused_code_are_left_out():
    for kept in ("7001", "x + 7002", "rep(i, 0, n)", "i + 7003", "n < 7004", "n + 7006"):
        assert all(kept in each for each in mutants("cpp", CPP))
    assert set(Languages().get("cpp").constants(CPP)) == {100005, 10**18, 10**9 + 7, 0, 1, 42, "x", "none"}


def test_java_is_changed_only_in_ways_that_its_compiler_takes():
    found = mutants("java", JAVA)
    assert JAVA.replace("break;", "{ if (false) break; }") in found
    assert JAVA.replace("long", "int").replace("Long", "Int").replace("2L", "2") in found
    assert all("while (true)" in each and '"sum " + sum' in each for each in found)


@pytest.mark.parametrize(
    ("language", "source"),
    [
        ("rust", "use a::b64;\nfn f<'a>(x: &'a str) { for i in 0..1_000u32 { println!(\"{}\", 2.5); 'x'; \"no\"; } }"),
        ("go", 'import (\n"fmt"\n)\n// 9\nfunc f() { g(0, 1e3); fmt.Printf("%d", 2.5, \'x\', "no") }'),
        ("javascript", "require('fs'); /* 9 */ f(0, 0x3e8, 2.5, 'x', 'no')"),
    ],
)
def test_other_languages_have_constants_but_no_mutations(language, source):
    assert Languages().get(language).constants(source) == [0, 1000, 2.5, "x", "no"]
    assert mutants(language, source) == []


def test_every_python_has_the_same_mutations_and_constants():
    source = "print(int(input()) < 17)\n"
    for language in (Languages().get("pypy"), PackagePython(Languages().toolchains["pypy"])):
        assert language.mutations(source, None) == PYTHON.mutations(source, None) != []
        assert language.constants(source) == [17]


@pytest.mark.parametrize("language", ["c", "cpp", "java"])
def test_a_malformed_program_raises_nothing(language):
    draws = random.Random(0)
    sources = ["", "\ud800\0", "int main() { return " + "(" * 2000 + "1" + ")" * 2000 + "; }", "int a = " + "9" * 5000]
    for whole in [CPP, JAVA] * 10:
        start = draws.randrange(len(whole))
        sources.append(whole[:start] + whole[start + draws.randrange(40) :])
    for source in sources:
        assert source not in mutants(language, source)
        Languages().get(language).constants(source)

"""The given languages, on the image of deploy/fncall."""

import pytest

from libdsec import DSecFnCallArgs
from support import REPO, SLOWDOWN

# Each doubles a number, and fails on 0.
DOUBLERS = {
    "python": "n = int(input()); assert n; print(n * 2, 'é')",
    "bash": "read n; ((n)) && echo $((n * 2)) é",
    "javascript": "const n = +require('fs').readFileSync(0); require('assert')(n); console.log(n * 2, 'é')",
    "c": """#include <assert.h>
        #include <math.h>
        #include <stdio.h>
        int main() {
        int n; scanf("%d", &n); assert(n); printf("%d é\\n", (int)round(sqrt(4.0 * n * n))); }""",
    "cpp": """#include <bits/stdc++.h>
        #include <openssl/md5.h>
        int main() { int n; std::cin >> n; unsigned char d[16]; MD5(d, 0, d);
        if (!n) throw 1; std::cout << n * 2 << " é\\n"; }""",
    "go": """package main
        import "fmt"
        func main() { var n int; fmt.Scan(&n); fmt.Println(2*n*n/n, "é") }""",
    "rust": """fn main() {
        let n: i32 = std::io::stdin().lines().next().unwrap().unwrap().parse().unwrap();
        assert!(n != 0); println!("{} é", n * 2); }""",
    "java": """public class Main { public static void main(String[] words) {
        int n = new java.util.Scanner(System.in).nextInt(); assert n != 0;
        System.out.println(org.javatuples.Pair.with(n * 2, 0).getValue0() + " é"); } }""",
}
COMPILED = ["c", "cpp", "go", "rust", "java"]


@pytest.fixture
def judge(languages_node):
    with languages_node.client() as client:
        yield client


def program(code, language="python", **fields):
    return DSecFnCallArgs(language=language, code=code, timeout=60, compile_timeout=120 * SLOWDOWN, **fields)


@pytest.mark.parametrize("language", DOUBLERS)
def test_each_language_runs_a_batch(judge, language):
    *good, bad = judge.run_fncall_batch(program(DOUBLERS[language], language), ["21", "4", "0"])
    assert [(each.exit_code, each.stdout) for each in good] == [(0, "42 é\n"), (0, "8 é\n")], good
    assert (bad.stage, bad.exit_code != 0, bad.compile is not None) == ("run", True, language in COMPILED)


@pytest.mark.parametrize("language", COMPILED)
def test_a_compile_error_is_told_apart(judge, language):
    result = judge.run_fncall(program("this is no program", language))
    assert (result.stage, result.outcome, result.compile) == ("compile", "exited", None)
    assert result.exit_code != 0
    assert "main." in result.stderr.lower()


def test_a_compiler_has_its_own_limits(judge):
    built = judge.run_fncall(program(DOUBLERS["cpp"], "C++", stdin="1", memory_limit_mb=16))
    assert built.stdout == "2 é\n"
    assert built.compile.peak_memory_bytes > 16 << 20
    endless = DSecFnCallArgs(language="c", code='#include "/dev/ptmx"', compile_timeout=0.5)
    result = judge.run_fncall(endless)
    assert (result.stage, result.outcome) == ("compile", "timed_out")


def test_pytest_passes_and_fails(judge):
    tests = "from solution import f\ndef test_f(): assert f() == 1"
    passed, failed = (
        judge.run_fncall(program(tests, "pytest", files={"solution.py": f"def f(): return {n}"}))
        for n in (1, 2)
    )
    assert (passed.exit_code, passed.warm, failed.exit_code) == (0, True, 1)
    assert "1 passed in" in passed.stdout
    assert "assert 2 == 1" in failed.stdout


def test_a_jvm_collects_garbage_before_it_meets_its_limit(judge):
    code = """public class Main { static byte[] kept; public static void main(String[] words) {
        for (int i = 0; i < 2000; i++) kept = new byte[1 << 20]; } }"""
    assert judge.run_fncall(program(code, "java", memory_limit_mb=128)).exit_code == 0


def test_an_array_may_fill_most_of_a_jvms_memory(judge):
    code = "public class Main { public static void main(String[] words) { var all = new int[45000000]; } }"
    assert judge.run_fncall(program(code, "java", memory_limit_mb=256)).exit_code == 0


def test_javascript_recurses_deeply_and_loses_no_output_at_an_exit(judge):
    code = "const f = n => n && 1 + f(n - 1); console.log('x'.repeat(f(200000) * 10)); process.exit(0)"
    assert {len(each.stdout) for each in judge.run_fncall_batch(program(code, "js"), [""] * 4)} == {2000001}


def test_go_with_no_main_package_does_not_compile(judge):
    assert judge.run_fncall(program("package other", "go")).stage == "compile"


def test_the_scientific_packages_are_warm_work_and_are_freshly_seeded(judge):
    code = """
import sys
assert {"numpy.random", "scipy.optimize", "sympy"} <= set(sys.modules)
import numpy, scipy.optimize, sympy
square = numpy.ones((600, 600))
assert (square @ square)[0, 0] == 600 and round(scipy.optimize.brentq(lambda x: x - 2, 0, 9)) == 2
print(numpy.random.rand(), sympy.core.random.random())
"""
    results = [judge.run_fncall(program(code)) for _ in range(6)]
    assert len({word for each in results for word in each.stdout.split()}) == 12, results


@pytest.mark.long
def test_the_recipe_builds(judge):
    """On an image that has its packages already, since tests reach no mirror."""
    without_sources = "FROM dsec-fncall\nRUN rm -rf /etc/apt/sources.list* /root/.cache /usr/local/bin/g++"
    judge.images.build(None, "debian:trixie-slim", dockerfile_text=without_sources)
    judge.images.build(REPO / "deploy/fncall", "from-recipe")
    for language in ("cpp", "go"):
        assert (
            judge.run_fncall(program(DOUBLERS[language], language, image="from-recipe", stdin="1")).exit_code
            == 0
        )

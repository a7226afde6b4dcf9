"""Find memory errors in a C program, and patch them. Anything may propose; only the ladders decide."""

import os
import sys
from argparse import Namespace
from dataclasses import replace

import canary
import finding
import options
import patching
import screen
from fuzzer import Fuzzer
from prepared import Naysayer, PreparedPatches
from target import Target, check_tools, files_in

import keyvet
from keyvet.proposers import Budget, Endpoint, Proposer


def target_of(given: Namespace) -> Target:
    code = files_in(given.folder, "*.[ch]", [given.out])
    sources = [*map(os.path.normpath, given.sources or (name for name in code if name.endswith(".c")))]
    if not sources or not code.keys() >= set(sources):
        raise keyvet.InputError(f"the sources must be .c files of {given.folder}, which has {', '.join(code)}")
    benign = files_in(given.benign, "*", [given.out])
    return Target(code, tuple(sources), benign, check_tools(given.cc), given.flags, given.arguments)


def find_and_patch(given: Namespace) -> None:
    target = target_of(given)
    models: dict[str, Proposer] = {
        role: Endpoint(given.endpoint, given.model, max_tokens=given.max_reply_tokens) for role in given.model_does
    }
    budget = Budget(tokens=given.max_tokens, seconds=given.max_seconds)
    key = canary.key_in(given.out)
    shared = {"owner": given.owner, "source": given.folder, "tools": given.tools, "private": [given.out]}

    finder = models.get("find") or Fuzzer([*target.benign.values()], given.seed)
    screen.heading(f"Finding: up to {given.inputs} inputs from {screen.name_of(finder)}")
    search = keyvet.loop(
        finding.ladder(target, given.benign, key, **shared),
        proposer=finder,
        # Every exchange is recorded with its prompt, so the code is put there only for a model to read.
        prompt=finding.prompt(target) if models.keys() & {"find", "advise"} else finding.TASK,
        out=given.out / "find",
        budget=replace(budget, calls=given.inputs),
        accept=None,  # nobody knows how many bugs there are, so the budget ends it
        adviser=None if given.no_adviser else models.get("advise") or Naysayer(),
    )
    findings = finding.findings_in(search)
    screen.search(search, findings)

    repairs = []
    for number, found in enumerate([] if given.find_only else findings, 1):
        prepared = PreparedPatches(given.patches, found) if given.patches and "patch" not in models else None
        if not (patcher := models.get("patch") or (prepared if prepared and prepared.names else None)):
            screen.heading(f"Not patching {found.signature}: give a model with --endpoint, or diffs with --patches")
            continue
        screen.heading(f"Patching {found.signature}: patches from {screen.name_of(patcher)}")
        repair = keyvet.loop(
            patching.ladder(target, found, findings, key, given.seed, given.variants, **shared),
            proposer=patcher,
            prompt=patching.prompt(found),
            out=given.out / f"patch-{number}-{found.kind}",
            budget=replace(budget, calls=given.tries),
        )
        screen.repair(repair, prepared.names if prepared else [])
        repairs.append(repair)
    screen.ending(search, repairs, given.out)


def main() -> int:
    try:
        find_and_patch(options.parse(__doc__))
    except (keyvet.KeyvetError, OSError) as error:
        print(f"find_and_patch: {screen.inert(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, keyvet.InputError | OSError) else 3
    except KeyboardInterrupt:
        print("find_and_patch: stopped. The same command resumes.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())

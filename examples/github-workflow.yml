# Vets the tests of each pull request. Copy this file to .github/workflows/keyvet.yml, and edit the two steps that say so.
name: keyvet

# Not pull_request_target: this job runs the pull request's code.
on:
  pull_request:
    # The last two are for the label "refactoring". A job that is only run again keeps the labels that it first had.
    types: [opened, synchronize, reopened, labeled, unlabeled]

# Annotations and the job's summary need no permission to write.
permissions:
  contents: read

concurrency:
  group: keyvet-${{ github.ref }}
  cancel-in-progress: true

jobs:
  keyvet:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          # --since needs the commit at which the branch left its base.
          fetch-depth: 0
          persist-credentials: false
          # The default is a merge commit, whose line numbers can differ from those that the pull request shows.
          ref: ${{ github.event.pull_request.head.sha }}

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      # Edit this: install your project and what its tests need. keyvet finds .venv by itself.
      - name: Install the project
        run: |
          python -m venv .venv
          .venv/bin/pip install -e . pytest

      # Edit this: replace PATH/TO/keyvet with a folder, a wheel or a git URL.
      # keyvet gets an environment of its own, so that its dependencies cannot change yours.
      - name: Install keyvet
        run: |
          python -m venv "$RUNNER_TEMP/keyvet"
          "$RUNNER_TEMP/keyvet/bin/pip" install PATH/TO/keyvet

      # Without bubblewrap keyvet uses Landlock alone, and then cannot judge tests that use multiprocessing.
      # Ubuntu lets only root make the namespaces that it needs. On a runner of your own, allow that for bwrap alone.
      - name: Install bubblewrap
        run: |
          sudo apt-get update -q
          sudo apt-get install -qy bubblewrap
          sudo sysctl -e -w kernel.apparmor_restrict_unprivileged_userns=0

      - uses: actions/cache/restore@v5
        id: cache
        with:
          path: ~/.cache/keyvet/projects
          # A stored cache never changes, so each run saves its own and starts from the latest.
          key: keyvet-${{ runner.os }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: keyvet-${{ runner.os }}-

      - name: Vet the tests
        env:
          # Through a variable, so that the shell never reads a branch's name as code.
          BASE: ${{ github.base_ref }}
          # The tests of a pull request with this label need not fail without it.
          REFACTORING: ${{ contains(github.event.pull_request.labels.*.name, 'refactoring') && 'yes' || '' }}
        run: |
          "$RUNNER_TEMP/keyvet/bin/keyvet" audit --since "origin/$BASE" --check --github --out "$RUNNER_TEMP/keyvet-report" \
            ${REFACTORING:+--refactoring}

      # A step of its own, because actions/cache alone saves nothing after a failed check.
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() }}
        with:
          path: ~/.cache/keyvet/projects
          key: ${{ steps.cache.outputs.cache-primary-key }}

      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: keyvet-report
          path: ${{ runner.temp }}/keyvet-report

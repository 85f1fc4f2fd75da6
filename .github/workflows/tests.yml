name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The upgrade tests run earlier commits.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # Ubuntu's bubblewrap has no overlays, and its Chromium is a snap.
      # The tests' scratch space is a volume, since an overlay cannot keep its writes on another.
      - run: >-
          docker run --rm --init --privileged --env CI --volume /var/tmp --volume "$PWD:/checkout" debian:12
          sh -c 'cp -r /checkout /opt/warden && /opt/warden/.ci/run'

  macos:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v5
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: brew install tmux gnu-sed coreutils
      - run: uv sync --frozen
      - name: Install the agents that the tests drive
        run: |
          mkdir -p .tools/agents
          cp tests/tools/package.json .tools/agents/
          npm install --prefix .tools/agents
      # The runner is thrown away, so it stands in for the namespaces of tests/isolated.
      # Live mode and overlays exist only on Linux: in these folders, a test that would start one skips.
      - name: Run the tests of staging, and those that need no sandbox
        run: |
          brew=$(brew --prefix)
          env -i HOME="$(mktemp -d)" LANG=en_US.UTF-8 CI=true \
            PATH="$PWD/.venv/bin:$brew/opt/gnu-sed/libexec/gnubin:$brew/opt/coreutils/libexec/gnubin:$PATH" \
            python -m pytest -q -n 3 tests/changes tests/policy tests/profiles tests/redact \
            --ignore tests/redact/test_corpus.py

  windows:
    runs-on: windows-latest
    timeout-minutes: 10
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v5
      - run: uv sync --frozen --no-dev
      - run: uv run --no-sync python -c "import warden"
      - run: (uv run --no-sync warden claude 2>&1 || true) | grep WSL2

name: macOS and Windows

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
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
      # The view and bubblewrap exist only on Linux.
      - name: Run the suite
        run: |
          brew=$(brew --prefix)
          env -i HOME="$(mktemp -d)" LANG=en_US.UTF-8 CI=true \
            PATH="$PWD/.venv/bin:$brew/opt/gnu-sed/libexec/gnubin:$brew/opt/coreutils/libexec/gnubin:$PATH" \
            python -m pytest -q -n 3 --ignore tests/fuse --ignore tests/sandbox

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

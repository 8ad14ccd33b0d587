name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: scripts/lint

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
        python: ["3.11", "3.x"] # The oldest that bus allows, and the newest.
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-node@v6
        with:
          node-version: 22

      # Under CI a skip is a failure. The runners already have git, OpenSSL and a browser.
      - name: Install what the tests need on Linux
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes bubblewrap git-crypt git-lfs nats-server socat sqlite3 tmux
          # Ubuntu restricts the user namespaces that scripts/offline and the hosts' sandboxes use.
          sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install what the tests need on macOS
        if: runner.os == 'macOS'
        run: brew install git-crypt git-lfs nats-server tmux

      # scripts/test fetches a recent git with it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none

      - run: scripts/test

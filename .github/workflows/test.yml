name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 150
    env:
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - name: The sample field, from its photos to its prescription
        run: python make.py run
      - run: python make.py test
      - name: Kills, clusters, servers and browsers, which need Linux
        if: runner.os == 'Linux'
        run: python make.py test-slow

name: Checks
on: [push, pull_request]
permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-24.04, python: "3.11"}
          - {os: ubuntu-24.04-arm, python: "3.14"}
          - {os: windows-2025, python: "3.12"}
          - {os: macos-15, python: "3.13"}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python run.py demo
      - run: python run.py test

  wheel:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pipx run build
      - run: pip install dist/*.whl
      - run: tsnn-lab doctor
        working-directory: ${{ runner.temp }}
      - uses: actions/upload-artifact@v4
        with:
          name: distributions
          path: dist/

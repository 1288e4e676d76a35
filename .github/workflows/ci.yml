name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # The tests use Debian's browsers and PostgreSQL, which .ci/run installs as root.
    # They run on the version in .python-version, and the wheel is checked on 3.15.
    container: python:3.15-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run

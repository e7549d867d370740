name: ci

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "43 3 * * 0"

permissions:
  contents: read

concurrency:
  group: ci-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    # The tests for ROCm are written for Debian 12's hipcc.
    container:
      image: python:3.11-bookworm
      options: --init # tests kill builds, whose orphans something must reap
    steps:
      - uses: actions/checkout@v7
      - uses: actions/cache@v6
        with:
          path: ~/.cache/depbuild/downloads
          key: downloads/${{ hashFiles('recipes/demo/*.lock') }}
          restore-keys: downloads/
      - run: .ci/run
      - name: The slow tests, less those that need more disk than a runner has
        if: github.event_name == 'schedule'
        run: .venv/bin/pytest -q -n 2 -m slow -k 'not pytorch_extension'

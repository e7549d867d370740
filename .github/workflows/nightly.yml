# Each recipe builds in a job of its own, and so has the six-hour limit to itself. A build that
# needs longer keeps its compiler cache, and the next run goes on from there. One last job adds
# the packages to the channel, which is kept as the artifact "channel": a cache could be evicted.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Two runs at once would each start from the same channel, and one's packages would be lost.
concurrency:
  group: nightly-${{ github.ref }}

env:
  DEPBUILD_REQUIREMENT: "." # INSTALL: where pip gets depbuild, such as a git URL or a wheel
  DEPBUILD_COMPILER_CACHE_SIZE: 4G # for each recipe; it must hold one whole build
  KEEP_BUILDS: 3

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v5
      - run: pipx install "$DEPBUILD_REQUIREMENT"
      - id: plan
        name: List the recipes
        run: |
          # Status 2 is a broken recipe. It is in the matrix, and must not stop the others.
          depbuild plan --offline --json > plan.json || [ $? -eq 2 ]
          matrix=$(jq --compact-output --exit-status .matrix plan.json)
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  build:
    needs: plan
    if: fromJSON(needs.plan.outputs.matrix).include[0]
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    env:
      RECIPE: ${{ matrix.name }}
    steps:
      - uses: actions/checkout@v5
      - run: pipx install "$DEPBUILD_REQUIREMENT"
      - id: downloads
        uses: actions/cache/restore@v4
        with:
          path: |
            ~/.cache/depbuild/downloads
            ~/.cache/depbuild/git
          key: downloads/${{ matrix.name }}/${{ hashFiles('recipes/**') }}/success
          restore-keys: downloads/${{ matrix.name }}/
      - id: compiler
        uses: actions/cache/restore@v4
        with:
          path: |
            ~/.cache/depbuild/compiler
            ~/.cache/depbuild/times
          key: compiler/${{ matrix.name }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: compiler/${{ matrix.name }}/
      - id: build
        name: Build, and stop in time to save the caches
        run: timeout --kill-after=2m 325m depbuild nightly "$RECIPE" --report "$RUNNER_TEMP/job/$RECIPE"
      - name: Gather the packages
        if: always()
        run: if [ -d dist ]; then mv dist "$RUNNER_TEMP/job/$RECIPE/"; fi
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: job-${{ matrix.name }}
          path: ${{ runner.temp }}/job
          compression-level: 0
          retention-days: 3
          overwrite: true
      - if: always() && steps.build.outcome != 'skipped'
        run: depbuild cache --prune --older-than 7
      - if: always() && steps.build.outcome != 'skipped'
        uses: actions/cache/save@v4
        with:
          path: |
            ~/.cache/depbuild/compiler
            ~/.cache/depbuild/times
          key: ${{ steps.compiler.outputs.cache-primary-key }}
      - if: always() && steps.build.outcome != 'skipped' && steps.downloads.outputs.cache-hit != 'true'
        uses: actions/cache/save@v4
        with:
          path: |
            ~/.cache/depbuild/downloads
            ~/.cache/depbuild/git
          key: downloads/${{ matrix.name }}/${{ hashFiles('recipes/**') }}/${{ steps.build.outcome }}

  publish:
    needs: [plan, build]
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      actions: read
      contents: read
    steps:
      - uses: actions/checkout@v5
      - run: pipx install "$DEPBUILD_REQUIREMENT"
      # If this fails the job ends, so that an empty channel never takes the place of a full one.
      - name: Fetch this branch's last channel
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          last=$(gh api --paginate "repos/$GITHUB_REPOSITORY/actions/artifacts?name=channel" |
            jq --slurp --arg branch "$GITHUB_REF_NAME" '
              [.[].artifacts[] | select(.expired | not) | select(.workflow_run |
                .head_branch == $branch and .head_repository_id == .repository_id)]
              | max_by(.created_at) | .workflow_run.id // empty')
          if [ -n "$last" ]; then
            gh run download "$last" --name channel --dir dist
          else
            echo "::notice::There is no earlier channel, so this run starts one."
          fi
      - uses: actions/download-artifact@v5
        with:
          pattern: job-*
          merge-multiple: true
          path: ${{ runner.temp }}/jobs
      - id: merge
        name: Publish the packages, and report
        run: |
          mkdir -p "$RUNNER_TEMP/jobs"
          depbuild nightly --merge "$RUNNER_TEMP/jobs"
      - if: always() && steps.merge.outcome != 'skipped'
        run: depbuild prune --keep "$KEEP_BUILDS"
      - if: always() && steps.merge.outcome != 'skipped'
        uses: actions/upload-artifact@v4
        with:
          name: channel
          path: dist
          compression-level: 0
          retention-days: 30
          overwrite: true
      - if: always() && steps.merge.outcome != 'skipped'
        run: cat build/report/report.md >> "$GITHUB_STEP_SUMMARY"
      - if: always() && steps.merge.outcome != 'skipped'
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: build/report
          overwrite: true

# Each toolkit builds in a job of its own, and so has a runner's disk and six hours to itself. A
# build that needs longer keeps its compiler cache, and the next run goes on from there.
#
# These variables of the repository turn on the rest. See docs/nightly.md in depbuild.
#   ARM            cross, or the label of an Arm runner, to build for linux-aarch64 too
#   CACHE_URL      s3://BUCKET/FOLDER, for the compiler cache in place of GitHub's own
#   GPU_RUNNER     the label of a runner with a GPU, on which the packages are then tested
#   GPU_TOOLKITS   a glob for the toolkits whose packages run on that GPU; default: cuda*
#   CHANNEL_URL    s3://BUCKET/FOLDER, to which they are then published
#   REPORT_PAGE    true, to show the report on GitHub Pages
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Two runs at once would each start from the same dist/, and one's packages would be lost.
concurrency:
  group: nightly-${{ github.ref }}

env:
  DEPBUILD_REQUIREMENT: "." # INSTALL: where pip gets depbuild, such as a git URL or a wheel
  DEPBUILD_COMPILER_CACHE_SIZE: 4G # for each toolkit; it must hold one whole build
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
      - uses: actions/checkout@v7
      - run: pipx install "$DEPBUILD_REQUIREMENT"
      - id: plan
        name: List the toolkits
        env:
          ARM: ${{ vars.ARM }}
        run: |
          list() {
            # Status 2 is a broken recipe. It is in the matrix, and must not stop the others.
            depbuild plan --offline --json "${@:3}" > plan.json || [ $? -eq 2 ]
            jq --exit-status --arg platform "$1" --arg runner "$2" \
              '.toolkit_matrix.include | map(. + {$platform, $runner})' plan.json >> jobs.json
          }
          list linux-64 ubuntu-24.04
          case "$ARM" in
            "") ;;
            cross) list linux-aarch64 ubuntu-24.04 --platform linux-aarch64 ;;
            *) list linux-aarch64 "$ARM" ;;
          esac
          echo "matrix=$(jq --compact-output --slurp '{include: add}' jobs.json)" >> "$GITHUB_OUTPUT"

  build:
    name: build ${{ matrix.toolkit }} for ${{ matrix.platform }}
    needs: plan
    if: fromJSON(needs.plan.outputs.matrix).include[0]
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 360
    env:
      JOB: ${{ matrix.platform }}/${{ matrix.toolkit }}
      PLATFORM: ${{ matrix.platform }}
      RECIPES: ${{ toJSON(matrix.recipes) }}
    steps:
      - uses: actions/checkout@v7
      - run: pipx install "$DEPBUILD_REQUIREMENT"
      - if: matrix.platform == 'linux-aarch64' && vars.ARM == 'cross'
        run: sudo apt-get update && sudo apt-get install --yes qemu-user
      - if: vars.CACHE_URL
        run: pipx inject depbuild s3fs
      - id: compiler
        if: ${{ !vars.CACHE_URL }}
        uses: actions/cache/restore@v6
        with:
          path: |
            ~/.cache/depbuild/compiler
            ~/.cache/depbuild/times
          key: compiler/${{ env.JOB }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: compiler/${{ env.JOB }}/
      - id: build
        name: Build, and stop in time to save the cache
        env:
          DEPBUILD_COMPILER_CACHE: ${{ vars.CACHE_URL }}
          AWS_ENDPOINT_URL: ${{ vars.AWS_ENDPOINT_URL }}
          AWS_DEFAULT_REGION: ${{ vars.AWS_DEFAULT_REGION || 'us-east-1' }}
          AWS_ACCESS_KEY_ID: ${{ secrets.CACHE_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.CACHE_SECRET_ACCESS_KEY }}
        run: |
          [ -n "$AWS_ENDPOINT_URL" ] || unset AWS_ENDPOINT_URL
          mapfile -t recipes < <(jq --raw-output '.[]' <<< "$RECIPES")
          timeout --kill-after=2m 325m depbuild nightly "${recipes[@]}" \
            --platform "$PLATFORM" --no-outdated --report "$RUNNER_TEMP/job/$JOB"
      - name: Gather the packages, and make room for the cache's archive
        if: always() && steps.build.outcome != 'skipped'
        run: |
          if [ -d dist ]; then mv dist "$RUNNER_TEMP/job/$JOB/"; fi
          rm -rf build
          depbuild cache --prune --older-than 0
      - if: always() && steps.build.outcome != 'skipped' && !vars.CACHE_URL
        uses: actions/cache/save@v6
        with:
          path: |
            ~/.cache/depbuild/compiler
            ~/.cache/depbuild/times
          key: ${{ steps.compiler.outputs.cache-primary-key }}
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: job-${{ matrix.platform }}-${{ matrix.toolkit }}
          path: ${{ runner.temp }}/job
          compression-level: 0
          retention-days: 1
          overwrite: true

  gpu:
    needs: build
    if: ${{ !cancelled() && vars.GPU_RUNNER && needs.build.result != 'skipped' }}
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
      - run: pipx install --force "$DEPBUILD_REQUIREMENT"
      - uses: actions/download-artifact@v8
        with:
          pattern: job-linux-${{ runner.arch == 'ARM64' && 'aarch64' || '64' }}-${{ vars.GPU_TOOLKITS || 'cuda*' }}
          merge-multiple: true
          path: ${{ runner.temp }}/jobs
      - name: Test each wheel, and each conda package in one of its formats
        run: |
          shopt -s nullglob
          status=0
          results=$(mktemp -p "$RUNNER_TEMP")
          for package in "$RUNNER_TEMP"/jobs/*/*/dist/{linux-*/*.{conda,tar.bz2},simple/*/*/*.whl}; do
            if [ ! -e "${package%.tar.bz2}.conda" ]; then
              depbuild test --require-gpu --json "$package" | tee -a "$results" || status=1
            fi
          done
          if ! grep --quiet '"needs_gpu": true' "$results"; then
            echo "::error::No test ran on the GPU. Check that the builds worked, that" \
              "GPU_TOOLKITS matches a toolkit, and that a recipe has a test with the label gpu."
            status=1
          fi
          exit "$status"

  publish:
    needs: [plan, build, gpu]
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      actions: read
      contents: read
    outputs:
      page: ${{ steps.page.outcome }}
    env:
      IS_TESTED: ${{ needs.gpu.result == 'success' || !vars.GPU_RUNNER }}
    steps:
      - uses: actions/checkout@v7
      - run: pipx install "$DEPBUILD_REQUIREMENT"
      # If this fails the job ends, so that an empty dist/ never takes the place of a full one.
      - name: Fetch this branch's last dist/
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
            echo "::notice::There is no earlier dist/, so this run starts one."
          fi
      - uses: actions/download-artifact@v8
        with:
          pattern: job-*
          merge-multiple: true
          path: ${{ runner.temp }}/jobs
      - id: merge
        name: Add the packages to dist/, and report
        env:
          MATRIX: ${{ needs.plan.outputs.matrix }}
        run: |
          mkdir -p "$RUNNER_TEMP"/jobs/linux-{64,aarch64}
          status=0
          depbuild nightly --merge "$RUNNER_TEMP/jobs/linux-64" || status=$?
          mapfile -t recipes < <(jq --raw-output \
            '.include[] | select(.platform == "linux-aarch64").recipes[]' <<< "$MATRIX")
          if [ "${#recipes[@]}" -gt 0 ]; then
            depbuild nightly "${recipes[@]}" --merge "$RUNNER_TEMP/jobs/linux-aarch64" \
              --platform linux-aarch64 --no-outdated --report build/report/linux-aarch64 || status=$?
          fi
          exit "$status"
      - if: always() && steps.merge.outcome != 'skipped'
        run: depbuild prune --keep "$KEEP_BUILDS"
      # What failed on the GPU is not kept either, or a later night would publish it.
      - if: always() && steps.merge.outcome != 'skipped' && env.IS_TESTED == 'true'
        uses: actions/upload-artifact@v7
        with:
          name: channel
          path: dist
          compression-level: 0
          retention-days: 3 # each night adds a whole copy, and only the last is used
          overwrite: true
      - name: Publish
        if: >-
          !cancelled() && steps.merge.outcome != 'skipped' && env.IS_TESTED == 'true'
          && vars.CHANNEL_URL && github.ref_name == (github.event.repository.default_branch || github.ref_name)
        env:
          CHANNEL_URL: ${{ vars.CHANNEL_URL }}
          AWS_ENDPOINT_URL: ${{ vars.AWS_ENDPOINT_URL }}
          AWS_DEFAULT_REGION: ${{ vars.AWS_DEFAULT_REGION || 'us-east-1' }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
        run: |
          [ -n "$AWS_ENDPOINT_URL" ] || unset AWS_ENDPOINT_URL
          pipx inject depbuild s3fs
          depbuild publish "$CHANNEL_URL"
      - if: always() && steps.merge.outcome != 'skipped'
        run: |
          shopt -s nullglob
          cat build/report/report.md build/report/*/report.md >> "$GITHUB_STEP_SUMMARY"
          cp build/report/report.html build/report/index.html
      - if: always() && steps.merge.outcome != 'skipped'
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: build/report
          overwrite: true
      - id: page
        if: always() && steps.merge.outcome != 'skipped' && vars.REPORT_PAGE == 'true'
        uses: actions/upload-pages-artifact@v5
        with:
          path: build/report

  page:
    needs: publish
    if: ${{ !cancelled() && needs.publish.outputs.page == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5

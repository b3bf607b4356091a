name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    # The default profile denies userfaultfd, which OFFBLAS_KEEP needs.
    container: { image: rust:1-bookworm, options: --security-opt seccomp=unconfined }
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run

  # Set the repository variable GPU_RUNNERS to the labels that have a runner, such as ["cuda", "xpu"].
  # Pull requests never reach these machines.
  gpu:
    if: github.event_name != 'pull_request' && vars.GPU_RUNNERS != ''
    strategy:
      fail-fast: false
      matrix:
        label: ${{ fromJSON(vars.GPU_RUNNERS || '["cuda", "rocm", "xpu"]') }}
    runs-on: [self-hosted, "${{ matrix.label }}"]
    timeout-minutes: 30
    env:
      OFFBLAS_BACKEND: ${{ matrix.label }}
    steps:
      - uses: actions/checkout@v4
      - run: cargo build --release --locked
      - if: matrix.label == 'xpu'
        run: target/release/offblas setup oneapi
      - run: target/release/offblas doctor
      - name: Require a GPU, not a CPU device
        run: target/release/offblas doctor --json | jq -e '.selected as $name | [.backends[] | select(.name == $name) | .devices[] | select(.class != "cpu")] | length > 0'
      - run: target/release/offblas selftest
      - run: target/release/offblas bench --json --svg bench.svg > bench.json
      - uses: actions/upload-artifact@v4
        with:
          name: bench-${{ matrix.label }}
          path: bench.*

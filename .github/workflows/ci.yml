# This has passed actionlint, and has not yet run on GitHub.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    # The runner must be one that is thrown away: the job is root on it in all but name.
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    container:
      image: golang:1.26-bookworm
      # The tests make namespaces, cgroups and loop devices. An overlay cannot keep its
      # changes on the container's own, so the temporary folder is a volume.
      options: --privileged --init --cgroupns=host
      volumes:
        - /dev:/dev
        - /tmp
    steps:
      - uses: actions/checkout@v4
        with:
          # The test of `go install` needs the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Prepare the runner
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          # Ubuntu's kernel would deny ordinary users the container tier.
          echo 0 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
      - name: Lint and test
        run: |
          # On cgroup v2, only the root group can hold the tests and have limited children at once.
          echo $$ >/sys/fs/cgroup/cgroup.procs
          .ci/run

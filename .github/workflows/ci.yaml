name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # Debian has Chromium and nginx's Lua modules as the packages that make test installs.
    container: golang:1.26-bookworm
    timeout-minutes: 30
    env:
      GOTOOLCHAIN: auto
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: make lint
      - run: make test

  dist:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0} # The version comes from the tags.
      - uses: actions/setup-go@v5
        with: {go-version-file: go.mod}
      - run: make dist
      - run: docker build -f deployments/Dockerfile -t downspout . && docker run --rm downspout version
      - run: helm lint --strict deployments/helm/downspout
      - uses: actions/upload-artifact@v4
        with: {name: dist, path: dist}

  release:
    if: github.ref_type == 'tag'
    needs: [test, dist]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: {name: dist, path: dist}
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --draft --verify-tag
        env:
          GH_TOKEN: ${{ github.token }}

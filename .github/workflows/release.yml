name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y musl-tools
      - name: Build and try the binary
        run: |
          rustup update stable && rustup target add "$TARGET"
          cargo install --locked --path . --target "$TARGET" --root package
          package/bin/mapjoin join examples/brands/order.txt --inner examples/brands/brand.txt --on 1
          package/bin/mapjoin man > package/mapjoin.1
          for shell in bash zsh fish; do package/bin/mapjoin completions "$shell" > "package/mapjoin.$shell"; done
          cp README.md LICENSE-* package
          mkdir dist && (cd package && tar -czf "../dist/mapjoin-$TARGET.tar.gz" -- *)
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist
          manylinux: "2_28"
      - name: Try the wheel
        run: |
          pip install dist/*.whl
          python -m mapjoin join examples/brands/order.txt --inner examples/brands/brand.txt --on 1
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}

# A tag such as v0.1.0 builds and tries the wheel, the archive and the image, and then publishes them.
# Run by hand, it publishes nothing.
name: release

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
  files:
    name: The wheel and the archive
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag names this version
        if: github.event_name == 'push'
        run: grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          target: x86_64
          manylinux: "2_28"
          rust-toolchain: "1.95"
          args: --release --out wheels
      - name: Test the installed wheel
        run: |
          pip install wheels/*.whl --requirement tests/python/requirements.txt
          deja setup
          pytest --quiet tests/python
      - name: Pack the wheel's binary, and try the archive
        run: |
          name="deja-${GITHUB_REF_NAME//\//-}-linux-x86_64.tar"
          mkdir dist
          cp wheels/*.whl dist
          # Away from its wheel, it fetches a runtime for the archive.
          install -D "$(command -v deja)" "$RUNNER_TEMP/alone/deja"
          scripts/archive "dist/$name.gz" "$RUNNER_TEMP/alone/deja"
          scripts/notices "$RUNNER_TEMP/deja/notices"
          gunzip "dist/$name.gz"
          tar --append --file "dist/$name" --owner 0 --group 0 --directory "$RUNNER_TEMP" deja/notices
          gzip "dist/$name"
          tar --extract --file "dist/$name.gz" --directory "$RUNNER_TEMP"
          "$RUNNER_TEMP/deja/deja" replay data/shop.jsonl >/dev/null
          cd dist && sha256sum -- *.whl *.gz >SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: files
          path: dist

  image:
    name: The image
    needs: files
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build it, and try it without a network
        run: |
          docker build --tag deja-bare .
          scripts/notices "$RUNNER_TEMP/notices"
          printf 'FROM deja-bare\nCOPY . /usr/local/share/doc/deja/\n' | docker build --tag deja --file - "$RUNNER_TEMP/notices"
          docker run --rm --interactive --network none deja replay - <data/shop.jsonl >/dev/null
      - name: Push it
        if: github.event_name == 'push'
        env:
          TOKEN: ${{ github.token }}
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker tag deja "$image"
          docker push "$image"

  release:
    name: The release
    if: github.event_name == 'push'
    needs: [files, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: files
          path: dist
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes

  pypi:
    name: PyPI
    # Set this variable once PyPI has this workflow as a trusted publisher.
    if: vars.PUBLISH_TO_PYPI == 'true'
    needs: release
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: files
          path: files
      - run: mkdir dist && mv files/*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1

name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-22.04, architecture: amd64}
          - {runner: ubuntu-22.04-arm, architecture: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the chart's version
        run: |
          grep -qx "appVersion: ${GITHUB_REF_NAME#v}" deploy/helm/kubewright/Chart.yaml
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
      - name: Build the archive
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          make dist IMAGE="$IMAGE"
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.architecture }}
          path: dist/*.tar.gz
      - name: Build, try and push the image
        env:
          TOKEN: ${{ github.token }}
          ARCHITECTURE: ${{ matrix.architecture }}
        run: |
          tag="$IMAGE:${GITHUB_REF_NAME#v}-$ARCHITECTURE"
          docker build --file deploy/Containerfile --tag "$tag" .
          docker run --rm --read-only "$tag" crds > /dev/null
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker push "$tag"

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: archive-*
          merge-multiple: true
      - name: Join the images under one tag
        run: |
          tag="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx imagetools create --tag "$tag" "$tag-amd64" "$tag-arm64"
      - name: Create the release
        run: |
          sha256sum -- *.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes -- *.tar.gz SHA256SUMS

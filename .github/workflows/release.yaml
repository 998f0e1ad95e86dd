# A tag such as v0.2.0 publishes the wheel, the image and the chart.
# The repository's variable REGISTRY says where the last two go, as HOST/OWNER. Its secrets REGISTRY_USER and
# REGISTRY_PASSWORD log in there. The wheel uses trusted publishing, for the environment `release`.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.13"}
      - name: Check that the tag is the version of the package and of the chart
        run: |
          test -n "$REGISTRY"
          grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" pyproject.toml
          grep --line-regexp --fixed-strings "version: ${GITHUB_REF_NAME#v}" deploy/helm/roomfor/Chart.yaml
      - run: make lint
      - run: pip install build && python -m build
      - uses: actions/upload-artifact@v4
        with: {name: dist, path: dist}

  image-and-chart:
    needs: build
    runs-on: ubuntu-latest
    environment: release
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Log in
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          printenv REGISTRY_PASSWORD | docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin
          printenv REGISTRY_PASSWORD | helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin
      - name: Push the image
        run: |
          image=$REGISTRY/roomfor:${GITHUB_REF_NAME#v}
          docker build --tag "$image" .
          docker run --rm "$image" --version
          docker push "$image"
      - name: Push the chart, which names that image
        run: |
          sed --in-place "s|repository: roomfor|repository: $REGISTRY/roomfor|" deploy/helm/roomfor/values.yaml
          helm package deploy/helm/roomfor
          helm push roomfor-*.tgz "oci://$REGISTRY/charts"

  # Last, since a published version of a wheel can never be replaced.
  wheel:
    needs: image-and-chart
    runs-on: ubuntu-latest
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with: {name: dist, path: dist}
      - uses: pypa/gh-action-pypi-publish@release/v1

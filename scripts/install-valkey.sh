#!/usr/bin/env bash
# Puts Valkey in .cache/, where the tests look for it. Needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
prefix="$PWD/.cache/valkey"
version=9.1.0
compgen -G "$prefix/conda-meta/valkey-server-$version-*.json" >/dev/null ||
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "valkey-server=$version"

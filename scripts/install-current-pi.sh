#!/usr/bin/env bash
# Puts Node 24 and current Pi in .cache/, where the tests and benchmarks look for them. Needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
cache="$PWD/.cache"
[ -x "$cache/node24/bin/node" ] || micromamba create --quiet --yes --prefix "$cache/node24" --channel conda-forge nodejs=24
PATH="$cache/node24/bin:$PATH" npm install --prefix "$cache/current-pi" --save-exact @earendil-works/pi-coding-agent@1.11.0

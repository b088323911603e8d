#!/usr/bin/env bash
# Set up everything, then run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

source scripts/setup.sh test
pytest "$@"

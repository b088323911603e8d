#!/usr/bin/env bash
# Set up everything, then run the demo on local Spark.
set -euo pipefail

source "$(dirname "$0")/setup.sh" ""
dppspark demo "$@"

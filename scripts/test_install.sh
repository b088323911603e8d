#!/usr/bin/env bash
# Install dppspark outside the checkout, from a wheel and from a git URL, and run its demo.
#
#     scripts/test_install.sh [wheel] [git]
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"${PYTHON:-python3}" -m venv venv
pip=(venv/bin/pip --quiet --disable-pip-version-check)
for source in ${@:-wheel git}; do
    if [ "$source" = wheel ]; then
        "${pip[@]}" wheel --no-deps --wheel-dir wheels "$root"
        "${pip[@]}" install wheels/dppspark-*.whl
    else
        "${pip[@]}" install "git+file://$root"
    fi
    venv/bin/dppspark demo --out "demo-$source"
    "${pip[@]}" uninstall --yes dppspark
    echo "== installed from $source: the demo ran"
done

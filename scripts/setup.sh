#!/usr/bin/env bash
# Set up .venv and Java. The argument lists extras, such as `test` or `test,iceberg`.
# Iceberg needs an older Spark and Java, so with it the environment is .venv-iceberg.
# Safe to run again. Sourced from bash, it also activates the environment.

dppspark_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
source "$dppspark_root/scripts/java.sh"

find_python() {
    local name
    for name; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "dppspark needs Python 3.15 or later. Install it, or set PYTHON to its path." >&2
    return 1
}

create_venv() {
    local python
    [ -x "$1/bin/pip" ] && find_python "$1/bin/python" &>/dev/null && return
    python=$(find_python ${PYTHON:-python3 python3.15 python}) || return
    "$python" -m venv --clear "$1" && return
    echo "Python cannot make a virtual environment. On Debian or Ubuntu, install python3-venv." >&2
    return 1
}

install_packages() (
    cd "$dppspark_root" || return
    venv=$1 extras=$2
    stamp=$venv/installed${extras:+-$extras}
    wanted=$(cat pyproject.toml constraints.txt | cksum)
    [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return
    echo "Installing Python packages into ${venv##*/}. The first time takes a few minutes." >&2
    cp constraints.txt "$venv"
    [[ $extras != *iceberg* ]] || grep -v '^pyspark=' constraints.txt >"$venv/constraints.txt"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --constraint "$venv/constraints.txt" --editable ".${extras:+[$extras]}" &&
        echo "$wanted" >"$stamp"
)

set_up() {
    local venv=$dppspark_root/.venv home line
    [[ $1 != *iceberg* ]] || venv+=-iceberg
    create_venv "$venv" && install_packages "$venv" "$1" && home=$(java_for "$venv") || return
    line=$(printf 'export JAVA_HOME=%q' "$home")
    [ "$(tail -n 1 "$venv/bin/activate")" = "$line" ] || printf '\n%s\n' "$line" >>"$venv/bin/activate"
    source "$venv/bin/activate"
}

set_up "${1:-}"

#!/usr/bin/env bash
# Set up .venv and Java. With the argument `test`, add the test tools.
# Safe to run again. Sourced from bash, it also activates the environment.

dppspark_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

find_python() {
    local name
    for name in ${PYTHON:-python3 python3.13 python3.12 python3.11 python}; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "dppspark needs Python 3.11 or later. Install it, or set PYTHON to its path." >&2
    return 1
}

# Print the home of the first Java that Spark supports: 17 or 21.
find_java() {
    local java settings
    for java in "${JAVA_HOME:-/none}/bin/java" java "$dppspark_root/.venv/java/lib/jvm/bin/java" \
        /usr/lib{,64}/jvm/*/bin/java /Library/Java/JavaVirtualMachines/*/Contents/Home/bin/java \
        {/opt/homebrew,/usr/local,/home/linuxbrew/.linuxbrew}/opt/openjdk@{17,21}/bin/java; do
        settings=$("$java" -XshowSettings:properties -version 2>&1) || continue
        if grep -Eq 'java.specification.version = (17|21)$' <<<"$settings"; then
            sed -n 's/^ *java.home = //p' <<<"$settings"
            return
        fi
    done
    return 1
}

has() { command -v "$1" >/dev/null; }

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else has sudo && sudo "$@"; fi
}

install_system_java() {
    if has apt-get; then
        as_root apt-get update &&
            { as_root apt-get install -y openjdk-17-jre-headless ||
                as_root apt-get install -y openjdk-21-jre-headless; }
    elif has dnf; then
        as_root dnf install -y java-21-openjdk-headless ||
            as_root dnf install -y java-21-amazon-corretto-headless
    elif has yum; then as_root yum install -y java-17-openjdk-headless
    elif has zypper; then as_root zypper install -y java-17-openjdk-headless
    elif has pacman; then as_root pacman -S --noconfirm jre17-openjdk-headless
    elif has apk; then as_root apk add openjdk17-jre-headless
    elif has brew; then brew install openjdk@17
    else return 1
    fi
}

install_conda_java() {
    local conda
    for conda in micromamba mamba conda; do
        if has "$conda"; then
            "$conda" create -y -p "$dppspark_root/.venv/java" -c conda-forge openjdk=17 && return
        fi
    done
    return 1
}

set_up_java() {
    local home line activate=$dppspark_root/.venv/bin/activate
    if ! home=$(find_java); then
        echo "Spark needs Java 17 or 21. Installing it." >&2
        install_system_java || install_conda_java || true
    fi
    if ! home=$(find_java); then
        echo "Could not install Java. Install OpenJDK 17 or 21 (the package" \
            "openjdk-17-jre-headless, or Temurin from https://adoptium.net), set JAVA_HOME" \
            "to its folder, and run this again." >&2
        return 1
    fi
    line=$(printf 'export JAVA_HOME=%q' "$home")
    [ "$(tail -n 1 "$activate")" = "$line" ] || printf '\n%s\n' "$line" >>"$activate"
}

create_venv() {
    local python
    [ -x "$dppspark_root/.venv/bin/pip" ] && return
    python=$(find_python) || return
    "$python" -m venv "$dppspark_root/.venv" && return
    echo "Python cannot make a virtual environment. On Debian or Ubuntu, install python3-venv." >&2
    return 1
}

install_packages() (
    cd "$dppspark_root" || return
    stamp=.venv/installed${1:+-$1}
    wanted=$(cat pyproject.toml constraints.txt | cksum)
    [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return
    echo "Installing Python packages into .venv. The first time takes a few minutes." >&2
    .venv/bin/python -m pip install --quiet --disable-pip-version-check \
        --constraint constraints.txt --editable ".${1:+[$1]}" && echo "$wanted" >"$stamp"
)

create_venv && set_up_java && install_packages "${1:-}" &&
    source "$dppspark_root/.venv/bin/activate"

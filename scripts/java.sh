# Sourced by setup.sh. `java_for VENV` prints the home of a Java that suits the environment's
# pyspark, and installs one if there is none.

java_for() {
    local venv=$1 versions=(25) version
    # Spark 4.0 and 4.1 cannot run on Java 25.
    if compgen -G "$venv/lib/python*/site-packages/pyspark-4.[01].*" >/dev/null; then
        versions=(21 17)
    fi
    find_java "$venv" "${versions[@]}" && return
    echo "This Spark needs Java ${versions[0]}. Installing it." >&2
    for version in "${versions[@]}"; do
        { install_system_java "$version" || install_conda_java "$version" "$venv"; } >&2 &&
            find_java "$venv" "$version" && return
    done
    echo "Could not install Java. Install OpenJDK ${versions[0]} (the package" \
        "openjdk-${versions[0]}-jre-headless, or Temurin from https://adoptium.net), set JAVA_HOME" \
        "to its folder, and run this again." >&2
    return 1
}

find_java() {
    local venv=$1 version java settings
    shift
    for version; do
        for java in "${JAVA_HOME:-/none}/bin/java" java "$venv/java/lib/jvm/bin/java" \
            /usr/lib{,64}/jvm/*/bin/java /Library/Java/JavaVirtualMachines/*/Contents/Home/bin/java \
            {/opt/homebrew,/usr/local,/home/linuxbrew/.linuxbrew}/opt/openjdk{,@"$version"}/bin/java; do
            settings=$("$java" -XshowSettings:properties -version 2>&1) || continue
            if grep -q "java.specification.version = $version$" <<<"$settings"; then
                sed -n 's/^ *java.home = //p' <<<"$settings"
                return
            fi
        done
    done
    return 1
}

has() { command -v "$1" >/dev/null; }

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else has sudo && sudo "$@"; fi
}

install_system_java() {
    if has apt-get; then
        as_root apt-get update && as_root apt-get install -y "openjdk-$1-jre-headless"
    elif has dnf; then
        as_root dnf install -y "java-$1-openjdk-headless" ||
            as_root dnf install -y "java-$1-amazon-corretto-headless"
    elif has yum; then as_root yum install -y "java-$1-openjdk-headless"
    elif has zypper; then as_root zypper install -y "java-$1-openjdk-headless"
    elif has pacman; then as_root pacman -S --noconfirm "jre$1-openjdk-headless"
    elif has apk; then as_root apk add "openjdk$1-jre-headless"
    elif has brew; then brew install "openjdk@$1"
    else return 1
    fi
}

install_conda_java() {
    local conda
    for conda in micromamba mamba conda; do
        if has "$conda"; then
            "$conda" create -y -p "$2/java" -c conda-forge "openjdk=$1" && return
        fi
    done
    return 1
}

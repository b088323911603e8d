#!/usr/bin/env bash
# Run the tests on other versions of Spark and the libraries, without ANSI, and over Spark Connect.
#
#     scripts/test_matrix.sh [lowest] [4.1] [4.2] [ansi-off] [connect] [-- PYTEST ARGUMENTS]
#
# `lowest` has every dependency at its lower bound. `-- --smoke` runs a few tests of each topic.
# With no leg named, all run. Passed tests are listed in build/matrix/LEG.passed and left out of
# the next run, so an interrupted run carries on. Delete those files to start again.
set -euo pipefail
cd "$(dirname "$0")/.."

source scripts/setup.sh test,connect
state=$PWD/build/matrix
mkdir -p "$state"

legs=()
while [ $# -gt 0 ] && [ "$1" != -- ]; do
    legs+=("$1")
    shift
done
[ $# -gt 0 ] && shift
[ ${#legs[@]} -gt 0 ] || legs=(lowest 4.1 4.2 ansi-off connect)

run_tests() {
    local leg=$1 venv=$2 status=0 java
    shift 2
    java=$(java_for "$venv") || return
    JAVA_HOME=$java PATH=$venv/bin:$PATH python -m pytest -q --resume="$state/$leg.passed" "$@" ||
        status=$?
    # 5 means that no test was left to run.
    [ $status = 0 ] || { [ $status = 5 ] && [ -s "$state/$leg.passed" ]; }
}

# An environment with its own pyspark, and every other package from .venv.
other_spark() {
    local version=$1 venv=$state/spark-$1
    local site='import sysconfig; print(sysconfig.get_path("purelib"))'
    shift
    if [ ! -f "$venv/ready" ]; then
        python -m venv --clear "$venv" &&
            "$venv/bin/pip" install --quiet --disable-pip-version-check "pyspark==$version.*" &&
            printf '%s\n' "$PWD" "$(python -c "$site")" >"$("$venv/bin/python" -c "$site")/rest.pth" &&
            touch "$venv/ready" || return
    fi
    run_tests "$version" "$venv" -m spark "$@"
}

lower_bounds() {
    python - <<'PYTHON'
import re, tomllib

with open("pyproject.toml", "rb") as file:
    for requirement in tomllib.load(file)["project"]["dependencies"]:
        print(re.sub(r">=([\d.]+)", r"==\1", requirement, count=1))
PYTHON
}

at_lower_bounds() {
    local venv=$state/lowest
    lower_bounds >"$state/lowest.txt"
    if ! cmp -s "$state/lowest.txt" "$venv/ready"; then
        python -m venv "$venv" &&
            "$venv/bin/pip" install --quiet --disable-pip-version-check \
                --constraint "$state/lowest.txt" --editable ".[test]" &&
            cp "$state/lowest.txt" "$venv/ready" || return
    fi
    run_tests lowest "$venv" "$@"
}

over_connect() (
    port=$(python -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
    : >"$state/connect.log"
    SPARK_LOCAL_IP=127.0.0.1 PYSPARK_PYTHON=$(command -v python) spark-submit --master 'local[2]' \
        --class org.apache.spark.sql.connect.service.SparkConnectServer \
        --driver-memory 2g --driver-java-options "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m" \
        --conf spark.connect.grpc.binding.address=127.0.0.1 \
        --conf spark.connect.grpc.binding.port="$port" \
        --conf spark.python.daemon.module=dppspark.app.runtime.daemon \
        --conf spark.sql.shuffle.partitions=2 --conf spark.sql.session.timeZone=UTC \
        --conf spark.ui.enabled=false spark-internal >>"$state/connect.log" 2>&1 &
    server=$!
    trap 'kill $server' EXIT
    until grep -q "Spark Connect server started" "$state/connect.log"; do
        kill -0 $server || return
        sleep 1
    done
    run_tests connect "$VIRTUAL_ENV" --connect "sc://127.0.0.1:$port" -m connect "$@"
)

failed=0
for leg in "${legs[@]}"; do
    echo "== $leg"
    result=passed
    case $leg in
        lowest) at_lower_bounds "$@" ;;
        4.[0-9]) other_spark "$leg" "$@" ;;
        ansi-off) run_tests ansi-off "$VIRTUAL_ENV" -m spark --ansi false "$@" ;;
        connect) over_connect "$@" ;;
        *) echo "Choose from lowest, a Spark version, ansi-off and connect." >&2 && false ;;
    esac || { result=FAILED && failed=1; }
    echo "== $leg $result: $(cat "$state/$leg.passed" 2>/dev/null | wc -l) tests have passed"
done
exit $failed

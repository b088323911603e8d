#!/usr/bin/env bash
# Run a command beside a standalone Spark master with two workers, all on loopback.
#
#     scripts/standalone.sh COMMAND...
#
# The command finds the master's URL in SPARK_MASTER_URL, and the cluster stops when it ends.
# Like real nodes, the workers have a Python without dppspark, and no usable HOME.
set -euo pipefail

spark_home=$(python -c 'from pyspark.find_spark_home import _find_spark_home as f; print(f())')
port=$(python -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
work=$(mktemp -d)
pids=()
trap 'kill "${pids[@]}" 2>/dev/null; wait; rm -rf "$work"' EXIT

python -m venv --without-pip "$work/node"
mkdir "$work/tmp"
export SPARK_MASTER_URL=spark://127.0.0.1:$port SPARK_LOCAL_IP=127.0.0.1

start() {
    local log=$1
    shift
    env -i PATH="$work/node/bin:/usr/bin:/bin" HOME=/dev/null TMPDIR="$work/tmp" \
        ${JAVA_HOME:+JAVA_HOME="$JAVA_HOME"} SPARK_HOME="$spark_home" SPARK_LOCAL_IP=127.0.0.1 \
        SPARK_SCALA_VERSION="$(basename "$spark_home"/jars/scala-library-* | grep -Eo '2\.1[0-9]' | head -1)" \
        SPARK_DAEMON_JAVA_OPTS="-Dspark.master.rest.enabled=false -XX:TieredStopAtLevel=1" \
        "$spark_home/bin/spark-class" "$@" --host 127.0.0.1 --webui-port 0 >"$work/$log" 2>&1 &
    pids+=($!)
}

await() {
    for _ in $(seq 120); do
        grep -qs "$2" "$work/$1" && return
        sleep 1
    done
    cat "$work/$1" >&2
    return 1
}

start master.log org.apache.spark.deploy.master.Master --port "$port"
await master.log "New state: ALIVE"
for worker in 1 2; do
    start "worker$worker.log" org.apache.spark.deploy.worker.Worker "$SPARK_MASTER_URL" \
        --cores 1 --memory 2g --work-dir "$work/worker$worker"
done
for worker in 1 2; do
    await "worker$worker.log" "Successfully registered with master"
done

"$@"

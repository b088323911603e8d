# dppspark for Spark on Kubernetes. This file has not been built or run: see docs/deployment.md.
ARG SPARK_IMAGE=apache/spark:4.3.0
FROM ${SPARK_IMAGE} AS spark

# The Python of Spark's own image is too old. So Spark is copied into Python's.
FROM python:3.15-slim-trixie
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libnss-wrapper openjdk-25-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 185 --create-home spark
COPY --from=spark --chown=spark /opt/spark /opt/spark
COPY --from=spark /opt/entrypoint.sh /opt/decom.sh /opt/

COPY pyproject.toml constraints.txt README.md /opt/dppspark/
COPY scripts/wheel.sh /opt/dppspark/scripts/
COPY dppspark /opt/dppspark/dppspark
COPY jobs /opt/dppspark/jobs
RUN pip install --no-cache-dir --constraint /opt/dppspark/constraints.txt \
    "$(/opt/dppspark/scripts/wheel.sh /tmp/wheel)"

ENV SPARK_HOME=/opt/spark
WORKDIR /opt/spark/work-dir
USER 185
ENTRYPOINT ["/opt/entrypoint.sh"]

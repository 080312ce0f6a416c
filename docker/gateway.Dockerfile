# The gateway, the background tasks and the command line. From the repository's root:
#   docker build -f docker/gateway.Dockerfile -t radixq-gateway .
FROM python:3.11-slim-trixie

# The fonts are for PDFs that do not embed theirs. Without Tini, radixq would be process 1, and
# would miss a signal that comes while it starts.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fonts-noto-cjk tini \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[postgres]"
RUN useradd --create-home --uid 1000 radixq
USER 1000

ENV RADIXQ_HOST=0.0.0.0
EXPOSE 8000
ENTRYPOINT ["tini", "-s", "--", "radixq"]
CMD ["gateway"]

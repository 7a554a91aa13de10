# To serve your own bundle, put it under bundles/ and add --build-arg BUNDLE=bundles/NAME.
FROM python:3.14-slim AS base
RUN useradd --uid 10001 --create-home voxllr && install -d -o voxllr -m 700 /data
# voxllr switches telemetry off by itself. These variables do the same for other programs run in the image.
ENV HF_HUB_DISABLE_TELEMETRY=1 ORT_DISABLE_TELEMETRY=1
ENV HOME=/home/voxllr PATH=/opt/voxllr/bin:$PATH

FROM base AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/voxllr && /opt/voxllr/bin/pip install --no-cache-dir '.[postgres]'
ARG BUNDLE=
RUN if [ -n "$BUNDLE" ]; then cp -RL "$BUNDLE" /opt/voxllr/bundle && chmod -R a+rX /opt/voxllr/bundle; fi
# Only Whisper's converted graph is needed later. A speaker embedding is read from the hub's cache, which stays.
# With shared blobs the weights would be in hub/blobs, outside the repository's directory that is removed here.
RUN HF_HUB_DISABLE_SHARED_BLOBS=1 voxllr pull ${BUNDLE:+--bundle /opt/voxllr/bundle} \
    && rm -rf "$HOME"/.cache/huggingface/hub/models--openai--whisper-* "$HOME/.cache/huggingface/xet"

FROM base
COPY --from=build /opt/voxllr /opt/voxllr
COPY --from=build --chown=voxllr:voxllr /home/voxllr /home/voxllr
ARG BUNDLE=
ENV VOXLLR_BUNDLE=${BUNDLE:+/opt/voxllr/bundle} \
    VOXLLR_DATABASE_URL=sqlite:////data/speakers.db \
    VOXLLR_HOST=0.0.0.0 \
    VOXLLR_PORT=8000
# By number, so that Kubernetes can tell that it is not root.
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['VOXLLR_PORT'])); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["voxllr"]
CMD ["serve"]

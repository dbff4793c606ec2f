# The server and the worker, with the encoder built in. compose.yaml runs both.
FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY src src
RUN python -m venv /opt/bethink \
    && /opt/bethink/bin/pip install --no-cache-dir --constraint requirements.lock \
        ".[server,postgres,openai,anthropic]"
# The demo downloads the encoder and the tokenizer, and shows that they work.
RUN HF_HOME=/opt/models /opt/bethink/bin/bethink demo \
    && find /opt/models -name "*.onnx" | grep -q onnx

FROM python:3.12-slim
RUN useradd --uid 10001 --create-home bethink && install -d -o bethink -m 700 /data
COPY --from=build /opt/bethink /opt/bethink
COPY --from=build --chown=bethink /opt/models /opt/models
ENV PATH=/opt/bethink/bin:$PATH HF_HOME=/opt/models BETHINK_STORE=/data/memory.db
USER 10001
EXPOSE 8765
ENTRYPOINT ["bethink"]
CMD ["serve", "--host", "0.0.0.0"]

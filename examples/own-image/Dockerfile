# docker build --build-arg RUNTIME_IMAGE=<the runtime image from `make images`> -t registry.example.com/team/fare:1 .
ARG RUNTIME_IMAGE
FROM ${RUNTIME_IMAGE}

# For more packages:
#   USER 0
#   RUN pip install --no-cache-dir scikit-learn
#   USER 65532:65532

COPY --chown=65532:65532 model model

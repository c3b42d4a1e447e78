# A later release of the operator, which would build a different pod for the same spec.
ARG OPERATOR_IMAGE
FROM ${OPERATOR_IMAGE}
USER 0
RUN sed -i 's/"USER": "jitney"/"USER": "next"/' jitney_operator/manifests/pod.py \
    && grep -q '"USER": "next"' jitney_operator/manifests/pod.py
USER 65532:65532

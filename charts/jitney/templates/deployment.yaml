{{- $operator := .Values.operator }}
{{- $unset := "is not set. `make images REGISTRY=...` builds the images and prints the values to use." }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "jitney.metadata" . | nindent 2 }}
spec:
  replicas: {{ $operator.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "jitney.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "jitney.labels" . | fromYaml) ($operator.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $operator.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "jitney.name" . }}
      enableServiceLinks: false
      securityContext:
        {{- toYaml $operator.podSecurityContext | nindent 8 }}
      containers:
        - name: operator
          image: {{ required (print "operator.image " $unset) $operator.image | quote }}
          imagePullPolicy: {{ $operator.imagePullPolicy }}
          env:
            - name: JITNEY_OPERATOR_NAME
              value: {{ include "jitney.name" . }}
            - name: JITNEY_RUNTIME_IMAGE
              value: {{ required (print "runtime.image " $unset) .Values.runtime.image | quote }}
            - name: JITNEY_RUNTIME_GPU_IMAGE
              value: {{ .Values.runtime.gpuImage | default "" | quote }}
            - name: JITNEY_LOG_LEVEL
              value: {{ $operator.logLevel }}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            {{- with $operator.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: https
              containerPort: 8443
            - name: metrics
              containerPort: 8082
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Keep answering until the Service has stopped sending the API server here.
            preStop:
              exec: {command: [sleep, "3"]}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml $operator.resources | nindent 12 }}
          securityContext:
            {{- toYaml $operator.securityContext | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # In memory, because the certificate's key passes through it.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
      affinity:
        {{- if $operator.affinity }}
        {{- toYaml $operator.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "jitney.selector" . | nindent 20 }}
        {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "topologySpreadConstraints" "priorityClassName" }}
      {{- with get $operator $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}

# Where the API server sends custom.metrics.k8s.io.
apiVersion: v1
kind: Service
metadata:
  {{- include "jitney.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "jitney.selector" . | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: https
      appProtocol: https

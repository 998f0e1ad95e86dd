apiVersion: v1
kind: Service
metadata:
  name: {{ include "roomfor.name" . }}
  labels: {{- include "roomfor.labels" . | nindent 4 }}
spec:
  selector: {{- include "roomfor.selector" . | nindent 4 }}
  # While the cluster cannot be read, the dashboard and the metrics are what say so.
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 8266, targetPort: http}

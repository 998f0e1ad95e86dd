{{- if .Values.autoscale.manifest }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "roomfor.name" . }}
  labels: {{- include "roomfor.labels" . | nindent 4 }}
data:
  raycluster.yaml: {{ .Values.autoscale.manifest | toJson }}
{{- end }}

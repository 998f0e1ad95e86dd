{{- if .Values.autoscale.manifest }}
{{- /* A Secret, since a RayCluster's variables and commands often hold passwords. */}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "roomfor.name" . }}-manifest
  labels: {{- include "roomfor.labels" . | nindent 4 }}
data:
  raycluster.yaml: {{ .Values.autoscale.manifest | b64enc }}
{{- end }}

{{- if not .Values.existingSecret }}
{{- $name := include "roomfor.name" . }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "roomfor.labels" . | nindent 4 }}
data:
  {{- /* An upgrade keeps the token. */}}
  token: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "token" (randAlphaNum 32 | b64enc) }}
{{- end }}

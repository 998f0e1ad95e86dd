{{- $monitoring := .Values.monitoring | default dict }}
{{- $labels := merge (dict) ($monitoring.labels | default dict) (include "roomfor.labels" . | fromYaml) }}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "roomfor.name" . }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "roomfor.selector" . | nindent 6 }}
  endpoints:
    - port: http
      authorization:
        credentials: {name: {{ include "roomfor.secret" . | quote }}, key: token}
{{- end }}
{{- if $monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "roomfor.name" . }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "roomfor.name" . }}-dashboard
  # The label by which Grafana's sidecar finds dashboards.
  labels: {{ merge (dict) $labels (dict "grafana_dashboard" "1") | toJson }}
data:
  roomfor.json: {{ .Files.Get "monitoring/grafana.json" | toJson }}
{{- end }}

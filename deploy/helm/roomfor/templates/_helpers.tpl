{{- define "roomfor.name" -}}
{{- ternary .Release.Name (printf "%s-roomfor" .Release.Name) (contains "roomfor" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "roomfor.selector" -}}
app.kubernetes.io/name: roomfor
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "roomfor.labels" -}}
{{ include "roomfor.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "roomfor.secret" -}}
{{- .Values.existingSecret | default (include "roomfor.name" .) -}}
{{- end -}}

{{/* The name and namespace of the RayCluster that is scaled, as YAML. */}}
{{- define "roomfor.rayCluster" -}}
{{- $manifest := fromYaml .Values.autoscale.manifest -}}
{{- if not (and (eq (toString $manifest.kind) "RayCluster") (dig "metadata" "name" "" $manifest)) -}}
{{- fail "autoscale.manifest must be one RayCluster. Save it with: kubectl get raycluster NAME -o yaml" -}}
{{- end -}}
name: {{ $manifest.metadata.name | quote }}
namespace: {{ $manifest.metadata.namespace | default .Release.Namespace | quote }}
{{- end -}}

{{/* Not empty if the state is on volumes that the chart asks for. */}}
{{- define "roomfor.makesClaims" -}}
{{- if and (ne (toString (.Values.persistence | default dict).enabled) "false") (not .Values.existingClaim) }}yes{{ end -}}
{{- end -}}

{{- define "roomfor.claim" -}}
{{- $persistence := .Values.persistence | default dict -}}
accessModes: [ReadWriteOnce]
resources: {requests: {storage: {{ $persistence.size | default "2Gi" | quote }}}}
{{- with $persistence.storageClass }}
storageClassName: {{ quote . }}
{{- end }}
{{- end -}}

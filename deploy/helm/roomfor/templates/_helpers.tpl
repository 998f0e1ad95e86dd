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

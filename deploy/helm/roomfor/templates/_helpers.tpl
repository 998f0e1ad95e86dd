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

{{/* The kind, name and namespace of what is scaled, and the RayService or RayJob that owns it if any, as YAML. */}}
{{- define "roomfor.rayCluster" -}}
{{- $manifest := fromYaml .Values.autoscale.manifest -}}
{{- $owners := list "RayService" "RayJob" -}}
{{- if not (and (has (toString $manifest.kind) (append $owners "RayCluster")) (dig "metadata" "name" "" $manifest)) -}}
{{- fail "autoscale.manifest must be one RayCluster, RayService or RayJob. Save it with: kubectl get raycluster NAME -o yaml" -}}
{{- end -}}
kind: {{ $manifest.kind }}
name: {{ $manifest.metadata.name | quote }}
namespace: {{ $manifest.metadata.namespace | default .Release.Namespace | quote }}
{{- range append ($manifest.metadata.ownerReferences | default list) (dict "kind" $manifest.kind "name" $manifest.metadata.name) }}
{{- if has .kind $owners }}
owner: {resource: {{ lower .kind }}s, name: {{ quote .name }}}
{{- end }}
{{- end }}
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

{{- define "roomfor.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{- define "roomfor.hasAgent" -}}
{{- if (.Values.agent | default dict).enabled }}yes{{ end -}}
{{- end -}}

{{- define "roomfor.agentToken" -}}
- name: ROOMFOR_AGENT_TOKEN
  valueFrom:
    secretKeyRef: {name: {{ .Values.agent.existingSecret | default (printf "%s-agent" (include "roomfor.name" .)) | quote }}, key: token}
{{- end -}}

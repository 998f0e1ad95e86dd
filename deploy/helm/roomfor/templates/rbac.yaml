{{- $name := include "roomfor.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "roomfor.labels" . | nindent 4 }}
{{- if or .Values.autoscale.manifest .Values.kubernetes.watch }}
{{- $kind := ternary "ClusterRole" "Role" (empty .Values.autoscale.manifest) }}
{{- $role := printf "%s:%s" .Release.Namespace $name }}
{{- $ray := dict }}
{{- if .Values.autoscale.manifest }}{{ $ray = include "roomfor.rayCluster" . | fromYaml }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $role | quote }}
  {{- with $ray }}
  namespace: {{ .namespace | quote }}
  {{- end }}
  labels: {{- include "roomfor.labels" . | nindent 4 }}
rules:
{{- if $ray }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [ray.io]
    resources: [rayclusters]
    resourceNames: [{{ $ray.name | quote }}]
    verbs: [get{{ if not .Values.autoscale.dryRun }}, patch{{ end }}]
  {{- if not .Values.autoscale.dryRun }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ printf "roomfor-%s" $ray.name | quote }}]
    verbs: [get, update]
  # Kubernetes cannot limit `create` to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  {{- end }}
{{- else }}
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, resourcequotas, limitranges, events]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $role | quote }}
  {{- with $ray }}
  namespace: {{ .namespace | quote }}
  {{- end }}
  labels: {{- include "roomfor.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $role | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

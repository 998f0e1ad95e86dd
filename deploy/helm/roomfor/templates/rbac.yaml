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
    {{- /* The clusters of a RayService or a RayJob get names that cannot be known in advance. */}}
    {{- if eq $ray.kind "RayCluster" }}
    resourceNames: [{{ $ray.name | quote }}]
    {{- end }}
    verbs: [get{{ if not .Values.autoscale.dryRun }}, patch{{ end }}]
  {{- with $ray.owner }}
  - apiGroups: [ray.io]
    resources: [{{ .resource }}]
    resourceNames: [{{ quote .name }}]
    verbs: [get]
  {{- end }}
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
  {{- if .Values.kubernetes.userTokens }}
  - apiGroups: [authentication.k8s.io, authorization.k8s.io]
    resources: [tokenreviews, subjectaccessreviews]
    verbs: [create]
  {{- end }}
  {{- if .Values.kubernetes.writeEvents }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- end }}
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, resourcequotas, limitranges, events, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodeclaims]
    verbs: [list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, cohorts, localqueues, resourceflavors, workloads, admissionchecks, topologies]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues, podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.run.ai]
    resources: [podgroups]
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

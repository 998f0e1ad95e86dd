{{- if and (include "roomfor.makesClaims" .) (le (int .Values.replicas) 1) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- /* What a StatefulSet calls its first claim, so that the record stays when replicas are added. */}}
  name: state-{{ include "roomfor.name" . }}-0
  labels: {{- include "roomfor.labels" . | nindent 4 }}
  annotations:
    # The bill cannot be read again from the cluster, so it outlives `helm uninstall`.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec: {{- include "roomfor.claim" . | nindent 2 }}
{{- end }}

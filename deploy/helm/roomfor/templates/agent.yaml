{{- if include "roomfor.hasAgent" . }}
{{- if or .Values.autoscale.manifest .Values.ray.address }}
{{- fail "agent.enabled measures Kubernetes nodes, but this release shows Ray's. Run the agent in Ray's own containers." }}
{{- end }}
{{- $name := printf "%s-agent" (include "roomfor.name" .) }}
{{- if not .Values.agent.existingSecret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "roomfor.labels" . | nindent 4 }}
data:
  token: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "token" (randAlphaNum 32 | b64enc) }}
---
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  labels: {{- include "roomfor.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: roomfor-agent, app.kubernetes.io/instance: {{ quote .Release.Name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: roomfor-agent, app.kubernetes.io/instance: {{ quote .Release.Name }}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.agent.nodeSelector }}
      tolerations: [{operator: Exists}]
      {{- with .Values.agent.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          {{- include "roomfor.container" . | nindent 10 }}
          args:
            - agent
            - --server=http://{{ include "roomfor.name" . }}.{{ .Release.Namespace }}.svc:8266
            - --node=$(NODE_NAME)
            - --node-cgroups=/node/cgroup
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- include "roomfor.agentToken" . | nindent 12 }}
            # NVIDIA's runtime then shows every GPU, for reading only, and none is taken from other pods.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          resources: {{ toJson .Values.agent.resources }}
          volumeMounts:
            - {name: cgroups, mountPath: /node/cgroup, readOnly: true}
      volumes:
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
{{- end }}

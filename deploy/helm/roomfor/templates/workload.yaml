{{- if not (or .Values.autoscale.manifest .Values.ray.address .Values.kubernetes.watch) }}
{{- fail "There is nothing to watch. Set kubernetes.watch, ray.address or autoscale.manifest." }}
{{- end }}
{{- if and .Values.existingClaim (gt (int .Values.replicas) 1) }}
{{- fail "Replicas cannot share existingClaim. Use one replica, or no claim." }}
{{- end }}
{{- /* Only a StatefulSet can give each of several replicas its own volume. */}}
{{- $ownClaims := and (include "roomfor.makesClaims" .) (gt (int .Values.replicas) 1) }}
{{- $claim := .Values.existingClaim | default (and (include "roomfor.makesClaims" .) (printf "state-%s-0" (include "roomfor.name" .))) }}
apiVersion: apps/v1
kind: {{ if $ownClaims }}StatefulSet{{ else }}Deployment{{ end }}
metadata:
  name: {{ include "roomfor.name" . }}
  labels: {{- include "roomfor.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if $ownClaims }}
  serviceName: {{ include "roomfor.name" . }}
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata: {name: state}
      spec: {{- include "roomfor.claim" . | nindent 8 }}
  {{- else }}
  strategy:
    {{- /* Two pods cannot share the volume. An upgrade may be refused if it changes the type to Recreate. */}}
    type: RollingUpdate
    {{- if $claim }}
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- end }}
  {{- end }}
  selector:
    matchLabels: {{- include "roomfor.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "roomfor.labels" . | nindent 8 }}
      {{- $checksum := dict "checksum/manifest" (sha256sum .Values.autoscale.manifest) }}
      annotations: {{- merge $checksum .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "roomfor.name" . }}
      automountServiceAccountToken: {{ or .Values.autoscale.manifest .Values.kubernetes.watch | empty | not }}
      # Else a Service called roomfor would set ROOMFOR_* variables.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: roomfor
          {{- include "roomfor.container" . | nindent 10 }}
          args:
            {{- if .Values.autoscale.manifest }}
            {{- $ray := include "roomfor.rayCluster" . | fromYaml }}
            - autoscale
            - --config=/etc/roomfor/raycluster.yaml
            - --ray={{ .Values.ray.address | default (printf "%s-head-svc.%s.svc:6379" $ray.name $ray.namespace) }}
            {{- if .Values.autoscale.dryRun }}
            - --dry-run
            {{- end }}
            {{- else }}
            - serve
            {{- with .Values.ray.address }}
            - --ray={{ . }}
            {{- end }}
            {{- if .Values.kubernetes.watch }}
            - --kube
            {{- end }}
            {{- if .Values.kubernetes.userTokens }}
            - --kube-tokens
            {{- end }}
            {{- if .Values.kubernetes.writeEvents }}
            - --write-events
            {{- end }}
            {{- end }}
            - --host=0.0.0.0
            - --port=8266
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: XDG_STATE_HOME
              value: /var/lib/roomfor
            - name: ROOMFOR_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "roomfor.secret" . | quote }}, key: token}
            {{- if include "roomfor.hasAgent" . }}
            {{- include "roomfor.agentToken" . | nindent 12 }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8266}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/roomfor}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.autoscale.manifest }}
            - {name: config, mountPath: /etc/roomfor, readOnly: true}
            {{- end }}
      volumes:
        {{- if not $ownClaims }}
        - name: state
          {{- if $claim }}
          persistentVolumeClaim: {claimName: {{ quote $claim }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- end }}
        - name: tmp
          emptyDir: {}
        {{- if .Values.autoscale.manifest }}
        - name: config
          secret: {secretName: {{ include "roomfor.name" . }}-manifest}
        {{- end }}

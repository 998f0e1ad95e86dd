{{- if not (or .Values.autoscale.manifest .Values.ray.address .Values.kubernetes.watch) }}
{{- fail "There is nothing to watch. Set kubernetes.watch, ray.address or autoscale.manifest." }}
{{- end }}
{{- if and .Values.existingClaim (gt (int .Values.replicas) 1) }}
{{- fail "Replicas cannot share existingClaim. Use one replica, or no claim." }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "roomfor.name" . }}
  labels: {{- include "roomfor.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: {{ ternary "RollingUpdate" "Recreate" (empty .Values.existingClaim) }}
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
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: roomfor
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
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
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/roomfor}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.autoscale.manifest }}
            - {name: config, mountPath: /etc/roomfor, readOnly: true}
            {{- end }}
      volumes:
        - name: state
          {{- if .Values.existingClaim }}
          persistentVolumeClaim: {claimName: {{ quote .Values.existingClaim }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {}
        {{- if .Values.autoscale.manifest }}
        - name: config
          configMap: {name: {{ include "roomfor.name" . }}}
        {{- end }}

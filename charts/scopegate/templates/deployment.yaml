{{- $selector := include "scopegate.podSelector" . | fromYaml -}}
{{- $secret := include "scopegate.mountedSecret" . -}}
{{- $image := printf "%s:%s" .Values.image.repository (include "scopegate.text" .Values.image.tag | default .Chart.AppVersion) -}}
{{- with .Values.image.digest }}{{ $image = printf "%s@%s" $image . }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "scopegate.metadata" (dict "root" .) }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels: {{ toJson $selector }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- /* With host ports, an extra pod may find no free node, and the rollout would never start. */}}
      maxSurge: {{ ternary 0 1 .Values.hostNetwork }}
      maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }}
  template:
    metadata:
      labels:
        {{- include "scopegate.labels" (list . .Values.podLabels) | nindent 8 }}
      annotations:
        {{- /* A replica reads its files only at start. */}}
        {{- $annotations := include "scopegate.textMap" .Values.podAnnotations | fromJson }}
        {{- set $annotations "checksum/config" (include "scopegate.files" . | sha256sum) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "scopegate.instance" . | quote }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds | default (add (ceil .Values.server.drainSeconds | int) 15) | int }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ include "scopegate.textMap" . }}
      {{- end }}
      {{- range $key, $value := pick .Values "priorityClassName" "imagePullSecrets" "tolerations" "affinity" }}
      {{- with $value }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      {{- /* The scheduler skips every spread constraint on a node that lacks one's label, such as a zone. */}}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{ toJson $selector }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default (dict "matchLabels" $selector)) | toYaml | indent 10 | trim }}
        {{- end }}
      {{- end }}
      containers:
        - name: scopegate
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --port={{ int .Values.ports.webhook }}
            - --ops-port={{ int .Values.ports.ops }}
            - --log-level={{ .Values.logLevel }}
          env:
            {{- /* Not a flag, so that commands run by `kubectl exec` find it too. */}}
            - name: SCOPEGATE_CONFIG
              value: /etc/scopegate/scopegate.yaml
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: POD_UID
              valueFrom: { fieldRef: { fieldPath: metadata.uid } }
            {{- $flags := include "scopegate.heapFlags" . }}
            {{- range .Values.extraEnv }}{{ if eq .name "NODE_OPTIONS" }}{{ $flags = "" }}{{ end }}{{ end }}
            {{- with $flags }}
            - name: NODE_OPTIONS
              value: {{ quote . }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: webhook
              containerPort: {{ int .Values.ports.webhook }}
            - name: ops
              containerPort: {{ int .Values.ports.ops }}
          startupProbe:
            httpGet: { path: /livez, port: ops }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: ops }
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 3
          {{- /* Patient, since restarting a busy replica moves its load to the others. */}}
          livenessProbe:
            httpGet: { path: /livez, port: ops }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          {{- range $key, $value := pick .Values "resources" "securityContext" }}
          {{- with $value }}
          {{- dict $key . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          volumeMounts:
            - name: config
              mountPath: /etc/scopegate
              readOnly: true
            {{- if $secret }}
            - name: tls
              mountPath: /etc/scopegate-tls
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "scopegate.instance" . | quote }}
        {{- if $secret }}
        - name: tls
          secret:
            secretName: {{ quote $secret }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}

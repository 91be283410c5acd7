{{/* What every pod has. Takes (list $ component account); without an account it gets no token. */}}
{{- define "kscheduler.pod" -}}
{{- $root := first . }}{{ $values := $root.Values -}}
metadata:
  labels:
    {{- include "kscheduler.selector" (initial .) | nindent 4 }}
  annotations:
    checksum/config: {{ include (print $root.Template.BasePath "/config.yaml") $root | sha256sum }}
    {{- with $values.podAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- if last . }}
  serviceAccountName: {{ last . }}
  {{- else }}
  automountServiceAccountToken: false
  {{- end }}
  # Kubernetes would set KSCHEDULER_PORT and the like.
  enableServiceLinks: false
  terminationGracePeriodSeconds: 40
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
    {{- with $values.user }}
    runAsUser: {{ int64 . }}
    runAsGroup: {{ int64 . }}
    fsGroup: {{ int64 . }}
    {{- end }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "kscheduler.selector" (initial .) | nindent 10 }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- with $values.priorityClassName }}
  priorityClassName: {{ quote . }}
  {{- end }}
  nodeSelector: {{ toJson $values.nodeSelector }}
  tolerations: {{ toJson $values.tolerations }}
{{- end }}

{{- define "kscheduler.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A container of the dashboard: any but the webhook's. */}}
{{- define "kscheduler.dashboard" -}}
{{- $name := include "kscheduler.name" . -}}
{{ include "kscheduler.container" . }}
envFrom:
  - configMapRef: {name: {{ $name }}-settings}
volumeMounts:
  - {name: data, mountPath: /var/lib/kscheduler}
  - {name: tmp, mountPath: /tmp}
  - {name: config, mountPath: /etc/kscheduler, readOnly: true}
  {{- if .Values.roles.existingSecret }}
  - {name: secrets, mountPath: /secrets/kscheduler, readOnly: true}
  {{- end }}
  {{- if .Values.oidc.issuer }}
  - {name: oidc, mountPath: /secrets/oidc, readOnly: true}
  {{- end }}
{{- end }}

{{- define "kscheduler.volumes" -}}
- {name: tmp, emptyDir: {}}
- {name: config, configMap: {name: {{ include "kscheduler.name" . }}-config}}
{{- with .Values.roles.existingSecret }}
- {name: data, emptyDir: {}}
- {name: secrets, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- if .Values.oidc.issuer }}
- {name: oidc, secret: {secretName: {{ required "oidc.issuer needs oidc.existingSecret" .Values.oidc.existingSecret | quote }}}}
{{- end }}
{{- end }}

{{/* Not /readyz: without the database, a page that says so is better than the proxy's error. */}}
{{- define "kscheduler.webProbes" -}}
ports:
  - {name: http, containerPort: 8000}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  failureThreshold: 300
readinessProbe:
  httpGet: {path: /healthz, port: http}
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: http}
  timeoutSeconds: 10
  failureThreshold: 6
{{- end }}

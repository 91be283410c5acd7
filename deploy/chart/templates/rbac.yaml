{{- $name := include "kscheduler.name" . }}
{{- $wide := include "kscheduler.wideName" . }}
{{- $grants := dict "observe" "" }}
{{- if .Values.live.enabled }}{{ $_ := set $grants "live" .Values.live.schedulerName }}{{ end }}
{{- if .Values.eviction.enabled }}{{ $_ := set $grants "evict" "kscheduler-rebalance" }}{{ end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kscheduler.metadata" (list . "rbac" "") | nindent 2 }}
{{- range $grant, $lease := $grants }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $wide }}-{{ $grant }}
rules:
  {{- $.Files.Get (printf "rules/%s.yaml" $grant) | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $wide }}-{{ $grant }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $wide }}-{{ $grant }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- if $lease }}
{{ include "kscheduler.leaseRole" (dict "root" $ "grant" $grant "lease" $lease "account" $name "write" true) }}
{{- end }}
{{- end }}

{{- define "kscheduler.leaseRole" -}}
{{- $role := printf "%s-%s-lease" (include "kscheduler.wideName" .root) .grant -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $role }}
  namespace: {{ quote .root.Values.leaseNamespace }}
rules:
  {{- if .write }}
  # RBAC cannot limit a creation to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  {{- end }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote .lease }}]
    verbs: [get{{ if .write }}, update{{ end }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $role }}
  namespace: {{ quote .root.Values.leaseNamespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ .account }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}

apiVersion: v1
kind: Service
metadata:
  {{- include "kscheduler.metadata" (list . "web" "") | nindent 2 }}
spec:
  selector:
    {{- include "kscheduler.selector" (list . "web") | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
{{- with .Values.ingress }}{{ if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "kscheduler.metadata" (list $ "web" "") | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .host }}]
      {{- with .tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: {{ .pathPrefix | default "/" | quote }}
            pathType: Prefix
            backend:
              service: {name: {{ include "kscheduler.name" $ }}, port: {name: http}}
{{- end }}{{ end }}

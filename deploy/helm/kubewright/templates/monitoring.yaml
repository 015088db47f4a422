{{- $monitoring := .Values.monitoring }}
{{- $metadata := include "kubewright.metadata" . | fromYaml | merge (dict "labels" (deepCopy $monitoring.labels)) }}
{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "kubewright.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ $monitoring.serviceMonitor.interval }}}
{{- end }}
{{- if $monitoring.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- merge (dict "labels" (dict "grafana_dashboard" "1")) $metadata | toYaml | nindent 2 }}
data:
  kubewright.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}

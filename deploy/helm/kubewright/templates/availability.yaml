apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "kubewright.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "kubewright.selector" . | nindent 6 }}
{{- if not .Values.priorityClass.existing }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "kubewright.name" . }}
  labels: {{- include "kubewright.labels" . | nindent 4 }}
value: {{ int64 .Values.priorityClass.value }}
description: Kubewright must find room when a node is lost, since it is what makes room for the rest.
{{- end }}

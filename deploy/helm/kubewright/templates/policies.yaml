{{- with get .Values.modules "tenant-resource" }}
{{- $needed := dict "tenant-label" (eq (toString .settings.membership) "label") "service-accounts" $.Values.rbac.impersonation.enabled }}
{{- $module := . }}
{{- range $path, $_ := $.Files.Glob "files/generated/policies/*.yaml" }}
{{- if and $module.enabled (or $module.admissionPolicies (get $needed (base $path | trimSuffix ".yaml"))) }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
{{- end }}

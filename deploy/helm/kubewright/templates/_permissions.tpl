{{/*
files/generated/MODULE/rbac.json is what a module asks for, with the word `placeholder` where that depends on a setting.
This puts the settings in. It takes `root` and `module`, and gives JSON: rules by namespace, with "" for the cluster.
*/}}
{{- define "kubewright.permissions" -}}
{{- $settings := (get .root.Values.modules .module).settings | default dict }}
{{- $resources := list }}
{{- range $settings.resizerKinds }}
{{- $resources = append $resources (dict "apiGroups" (list (.apiGroup | default "")) "resources" (list .resource)) }}
{{- end }}
{{- range concat ($settings.allowedKinds | default list) ($settings.globalKinds | default list) | uniq }}
{{- $kind := splitn "." 2 . }}
{{- $plural := include "kubewright.plural" $kind._0 }}
{{- $resources = append $resources (dict "apiGroups" (list ($kind._1 | default "")) "resources" (list $plural)) }}
{{- end }}

{{- $permissions := dict }}
{{- range $namespace, $asked := .root.Files.Get (printf "files/generated/%s/rbac.json" .module) | mustFromJson }}
{{- $rules := list }}
{{- range $rule := $asked }}
{{- /* Only `rbac.impersonation` gives this. */}}
{{- $_ := set $rule "verbs" (without $rule.verbs "impersonate") }}
{{- range ternary $resources (list $rule) (has "placeholder" $rule.apiGroups) }}
{{- $rules = append $rules (set (deepCopy .) "verbs" $rule.verbs) }}
{{- end }}
{{- end }}
{{- $home := $settings.namespace | default $.root.Release.Namespace }}
{{- $_ := set $permissions (ternary $home $namespace (eq $namespace "placeholder")) $rules }}
{{- end }}
{{- toJson $permissions }}
{{- end }}

{{/* A kind's resource, as the tenant-resource module derives it. */}}
{{- define "kubewright.plural" -}}
{{- $singular := lower . }}
{{- if eq $singular "endpoints" }}{{ $singular }}
{{- else if regexMatch "[^aeou]y$" $singular }}{{ trimSuffix "y" $singular }}ies
{{- else if regexMatch "(s|x|ch|sh)$" $singular }}{{ $singular }}es
{{- else }}{{ $singular }}s
{{- end }}
{{- end }}

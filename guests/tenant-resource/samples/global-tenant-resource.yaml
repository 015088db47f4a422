# The administrator gives each environment of every gold tenant a quota, sized by a template.
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata:
  name: quotas
spec:
  resyncPeriod: 60s
  tenantSelector:
    matchLabels: {plan: gold}
  resources:
    - namespaceSelector:
        matchExpressions:
          - {key: environment, operator: Exists}
      generators:
        - missingKey: error
          template: |
            apiVersion: v1
            kind: ResourceQuota
            metadata:
              name: pods
            spec:
              hard:
                pods: {{ eq .namespace.metadata.labels.environment "prod" | ternary 100 10 | quote }}

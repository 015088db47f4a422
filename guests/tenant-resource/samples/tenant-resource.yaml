# The tenant copies a Secret into its other namespaces, and writes a ConfigMap in production.
apiVersion: v1
kind: Secret
metadata:
  name: registry
  namespace: solar-system
  labels: {replicate: "true"}
stringData:
  token: not-a-real-token
---
apiVersion: capsule.clastix.io/v1beta2
kind: TenantResource
metadata:
  name: shared
  namespace: solar-system
spec:
  resyncPeriod: 60s
  resources:
    - namespacedItems:
        - apiVersion: v1
          kind: Secret
          namespace: solar-system
          selector:
            matchLabels: {replicate: "true"}
    - namespaceSelector:
        matchLabels: {environment: prod}
      rawItems:
        - apiVersion: v1
          kind: ConfigMap
          metadata:
            name: whereabouts
          data:
            url: "https://{{ namespace }}.{{ tenant.name }}.example.com"

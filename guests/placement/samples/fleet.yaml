apiVersion: v1
kind: Namespace
metadata:
  name: storefront
---
apiVersion: cluster.open-cluster-management.io/v1beta2
kind: ManagedClusterSet
metadata:
  name: fleet
---
# Lets the Placements in this namespace choose from the set.
apiVersion: cluster.open-cluster-management.io/v1beta2
kind: ManagedClusterSetBinding
metadata:
  name: fleet
  namespace: storefront
spec:
  clusterSet: fleet
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: eu-1
  labels: {cluster.open-cluster-management.io/clusterset: fleet, region: eu, env: prod}
spec:
  hubAcceptsClient: true
status:
  version: {kubernetes: v1.34.1}
  allocatable: {cpu: "64"}
  capacity: {cpu: "64"}
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: eu-2
  labels: {cluster.open-cluster-management.io/clusterset: fleet, region: eu, env: prod}
spec:
  hubAcceptsClient: true
status:
  version: {kubernetes: v1.33.4}
  allocatable: {cpu: "48"}
  capacity: {cpu: "48"}
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: eu-staging
  labels: {cluster.open-cluster-management.io/clusterset: fleet, region: eu, env: staging}
spec:
  hubAcceptsClient: true
status:
  version: {kubernetes: v1.34.1}
  allocatable: {cpu: "8"}
  capacity: {cpu: "8"}
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: us-1
  labels: {cluster.open-cluster-management.io/clusterset: fleet, region: us, env: prod}
spec:
  hubAcceptsClient: true
status:
  version: {kubernetes: v1.34.1}
  allocatable: {cpu: "32"}
  capacity: {cpu: "32"}
---
# The largest, but closed for maintenance.
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: us-2
  labels: {cluster.open-cluster-management.io/clusterset: fleet, region: us, env: prod}
spec:
  hubAcceptsClient: true
  taints:
    - {key: maintenance, effect: NoSelect, timeAdded: "2026-01-01T00:00:00Z"}
status:
  version: {kubernetes: v1.34.1}
  allocatable: {cpu: "96"}
  capacity: {cpu: "96"}

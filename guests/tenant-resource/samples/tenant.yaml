# The tenant `solar`, with three namespaces. `intruder` has its label too, but the Tenant does not list it.
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata:
  name: solar
  labels: {plan: gold}
spec:
  owners:
    - {kind: User, name: alice}
status:
  namespaces: [solar-dev, solar-prod, solar-system]
---
apiVersion: v1
kind: Namespace
metadata:
  name: solar-system
  labels: {capsule.clastix.io/tenant: solar}
---
apiVersion: v1
kind: Namespace
metadata:
  name: solar-dev
  labels: {capsule.clastix.io/tenant: solar, environment: dev}
---
apiVersion: v1
kind: Namespace
metadata:
  name: solar-prod
  labels: {capsule.clastix.io/tenant: solar, environment: prod}
---
apiVersion: v1
kind: Namespace
metadata:
  name: intruder
  labels: {capsule.clastix.io/tenant: solar, environment: prod}

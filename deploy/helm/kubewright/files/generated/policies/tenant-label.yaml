# Only those who may update a Tenant may put a namespace into it, or take one out.
# Required with `membership: label`, where the label alone decides who gets a tenant's Secrets.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kubewright-tenant-label
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        # Labels can be written through both subresources.
        resources: [namespaces, namespaces/status, namespaces/finalize]
  variables:
    - name: before
      expression: "oldObject == null ? '' : oldObject.metadata.?labels[?'capsule.clastix.io/tenant'].orValue('')"
    - name: after
      expression: "object.metadata.?labels[?'capsule.clastix.io/tenant'].orValue('')"
  validations:
    - expression: >-
        variables.before == variables.after || variables.before == '' ||
        authorizer.group('capsule.clastix.io').resource('tenants').name(variables.before).check('update').allowed()
      message: only those who may update its Tenant may change or remove the label capsule.clastix.io/tenant
      reason: Forbidden
    - expression: >-
        variables.before == variables.after || variables.after == '' ||
        authorizer.group('capsule.clastix.io').resource('tenants').name(variables.after).check('update').allowed()
      message: only those who may update that Tenant may set the label capsule.clastix.io/tenant
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kubewright-tenant-label
spec:
  policyName: kubewright-tenant-label
  validationActions: [Deny]

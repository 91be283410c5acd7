# PodGroup and ElasticQuota, with the fields that kscheduler reads. If the cluster has these kinds
# already, from the scheduler-plugins project, keep those and skip this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups, singular: podgroup, shortNames: [pg]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Min, type: integer, jsonPath: .spec.minMember}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: A gang. Pods join it with the label scheduling.x-k8s.io/pod-group.
          properties:
            spec:
              type: object
              properties:
                minMember:
                  type: integer
                  format: int32
                  minimum: 1
                  description: No pod is bound until this many have a place.
                minResources:
                  type: object
                  description: The gang starts only when it could have this much in all.
                  additionalProperties: &quantity
                    x-kubernetes-int-or-string: true
                    pattern: '^([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'
                scheduleTimeoutSeconds:
                  type: integer
                  format: int32
                  minimum: 0
                  description: How long a part of the gang may hold room without the rest.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: elasticquotas.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: ElasticQuota, plural: elasticquotas, singular: elasticquota, shortNames: [eq]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: A namespace's share of the cluster. Give a namespace one at most.
          properties:
            spec:
              type: object
              properties:
                min:
                  type: object
                  description: What the namespace is guaranteed, and takes back from borrowers.
                  additionalProperties: &quantity
                    x-kubernetes-int-or-string: true
                    pattern: '^([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'
                max:
                  type: object
                  description: The most that it may have while the room is idle.
                  additionalProperties: *quantity

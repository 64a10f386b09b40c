# kubectl apply -k deploy/kubernetes, once the Secret exists. See docs/guides/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [nodes.yaml, services.yaml, scaling.yaml]
images:
  - {name: tickmesh, newName: registry.example.com/tickmesh, newTag: "1"}

# docs/kubernetes.md explains these.

# Required: an image built from the Containerfile, with a tag or a digest.
image:
  repository: ""
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Required: a Secret with HOTCELL_DATABASE and HOTCELL_CLUSTER_KEY, and as a rule
# AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
existingSecret: ""
# Required: s3://BUCKET[/PREFIX]?endpoint=URL&region=REGION
bucket: ""

# What a replica's own pod may do.
#   userNamespace  runs the container tier, in a user namespace of the pod's own
#   privileged     the same, for nodes that cannot give a pod one
#   restricted     meets Pod Security's restricted level, and so has no container tier
profile: userNamespace
# The wall of a sandbox whose template and caller name none.
tier: container
# A pod has no cgroup to divide, so local sandboxes' limits rest on rlimits and a watcher.
bestEffort: true
# How long a replica that is told to stop waits for its sandboxes to end.
drainSeconds: 300

# The text of hotcell.toml. The chart sets listen, tier, best-effort and drain by flags, which win.
config: |
  version = 1

  [template]
  base = "host"

  [log]
  format = "json"
# More files for the same folder, by name, such as templates' contracts.
files: {}

replicas: 3
resources:
  requests: { cpu: "2", memory: 8Gi }
  limits: { memory: 8Gi }

autoscaling:
  enabled: false
  minReplicas: 3
  maxReplicas: 10
  # Percentages of the requests.
  cpu: 70
  memory: 70

disruptionBudget:
  maxUnavailable: 1

# The state directory. Without a claim, tenants' volumes end with the first replica's pod.
persistence:
  enabled: false
  size: 100Gi
  storageClass: ""

service:
  type: ClusterIP
  port: 7070
  annotations: {}
  # NetworkPolicy peers that may reach the API. With none, all may.
  from: []

podTier:
  enabled: false
  # The chart makes it. By default it is the release's name with "-sandboxes".
  namespace: ""
  runtimeClass: ""
  nodeSelector: {}
  # The "hard" of a ResourceQuota for that namespace.
  quota: { pods: "500" }
  # The "max" of a LimitRange there: the most that one sandbox may take of a node.
  max: { memory: 16Gi, ephemeral-storage: 20Gi }

nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

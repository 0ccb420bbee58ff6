# docs/kubernetes.md is the manual. image.repository and main.store.url have no default.

image:
  # Where you pushed what scripts/container-image made.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

clusterDomain: cluster.local

credentials:
  # A Secret with ca.crt, tls.crt, tls.key and token. Without it Helm makes one, once.
  existingSecret: ""

cluster:
  # Of the keys in etcd.
  prefix: /dsec
  # Seconds after which a node that died counts as lost.
  lostAfter: 30
  # The percentage of the main pool's use above which sandboxes go to the burst pool.
  burstAbove: 80

etcd:
  # Your own etcd, as https:// URLs. Without them the chart runs one.
  endpoints: []
  # A Secret with ca.crt, tls.crt and tls.key for your own, if the cluster's certificate won't do.
  existingSecret: ""
  # The rest is for the chart's. Its replicas and storage can't change after the install.
  replicas: 3
  storage: 8Gi
  storageClassName: ""
  # By default dsec's image, which has etcd. Name one to keep upgrades of dsec from restarting etcd.
  image: ""
  resources:
    requests: {cpu: 200m, memory: 512Mi}
  nodeSelector: {}
  tolerations: []

gateway:
  replicas: 2
  service:
    type: ClusterIP
    port: 7070
    annotations: {}
  tls:
    # Without it, tokens travel in the clear.
    enabled: true
    # Names and IPv4 addresses that clients use, beside the Service's own.
    hosts: []
    # A Secret with tls.crt and tls.key, in the place of one from the cluster's CA.
    existingSecret: ""
  # More of the gateways' TOML, such as {http: {peer_timeout: 120}}.
  settings: {}
  resources:
    requests: {cpu: 500m, memory: 256Mi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []

# What the nodes of both pools have in common. Sandboxes can't follow a change of hostPath or cgroup.
node:
  # On ext4 or XFS. It holds the node's id, its sandboxes' disks and its cache.
  hostPath: /var/lib/dsec-node
  # The host's cgroup for sandboxes, outside the kubelet's.
  cgroup: /dsec
  # Ports of the host: for gateways and other nodes, and on loopback for the kubelet's probes.
  linkPort: 7071
  healthPort: 7072
  # How many of a pool's nodes an upgrade replaces at once.
  maxUnavailable: 10%
  # What the node itself requests. It has no limit.
  cpu: 500m
  memoryMb: 512
  priorityClassName: ""
  # A Secret whose keys become files in /var/lib/dsec/files, for settings such as ca_file and docker_config.
  filesSecret: ""

# A node runs on each machine with the label dsec/pool=main.
main:
  store:
    # s3://BUCKET/PREFIX, or a directory beneath /mnt that `volumes` brings.
    url: ""
    endpoint: ""
    region: ""
  # A Secret whose keys become variables: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  envSecret: ""
  # Limits a machine's sandboxes together, and the pod requests it for them. With 0 they may take all.
  sandboxMemoryMb: 0
  # How many sandboxes a node counts as full at. With 0 it decides.
  sandboxes: 0
  labels: {}
  # The projects that these nodes are reserved for.
  projects: []
  # More of the nodes' TOML, such as {cache: {size_mb: 100000}}.
  settings: {}
  # Each is mounted at /mnt/NAME, as in {store: {nfs: {server: files.example.com, path: /dsec}}}.
  volumes: {}
  # Beside dsec/pool, which is also tolerated as a taint.
  nodeSelector: {}
  tolerations: []

# The same for machines with dsec/pool=burst. Main nodes copy images to its store, with their own variables.
burst:
  enabled: false
  store:
    url: ""
    endpoint: ""
    region: ""
  envSecret: ""
  sandboxMemoryMb: 0
  sandboxes: 0
  labels: {}
  projects: []
  settings: {}
  volumes: {}
  nodeSelector: {}
  tolerations: []
  # How long a machine that is no longer wanted is kept for its sandboxes.
  drainSeconds: 21600
  # Whether its drain moves the sandboxes that can move.
  move: false
  # How many machines to hold without autoscaling.
  machines: 1
  autoscaling:
    # It needs KEDA.
    enabled: true
    minMachines: 0
    maxMachines: 10
    # How long fewer must have been wanted before a machine is let go.
    scaleInAfter: 600
    # A Secret whose `token` has the right node.read. By default KEDA gets the administrator's.
    tokenSecret: ""
    # Lets KEDA take any certificate for the gateways', if it can't be given their CA.
    unsafeSsl: false

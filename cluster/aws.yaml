# An autoscaling cluster of VMs: `ray up cluster/aws.yaml`.
# Set the image to where you pushed cluster/Dockerfile's. Ray's default machine image brings Docker and a driver;
# build with --build-arg CUDA=cuda12 if that driver is older than 580.
cluster_name: vidray
max_workers: 16
idle_timeout_minutes: 3

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: vidray:1.0.0
  container_name: vidray
  worker_run_options: ["--env NVIDIA_DRIVER_CAPABILITIES=compute,utility,video"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
  gpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 16, GPU: 1}
    node_config:
      InstanceType: g6.4xlarge
      InstanceMarketOptions: {MarketType: spot} # a lost node's work units are redone
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Throughput: 1000, Iops: 4000} # shards are staged here

setup_commands: []
head_setup_commands: []
head_start_ray_commands:
  - ulimit -n 65536; ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379

# An autoscaling cluster of VMs: `ray up cluster/aws.yaml`.
# Set `image` to where you pushed cluster/Dockerfile's, and both ImageIds to a machine image with Docker, the NVIDIA
# container toolkit and driver 580 or later, such as AWS's "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu)".
# Ray's default image is too old.
#
# Make two instance profiles first, each with a role of its own name. The role that Ray would make for the head may not
# hand a role to the workers, so it could launch none.
#   vidray-worker: access to your buckets
#   vidray-head:   the same, AmazonEC2FullAccess, and iam:PassRole on arn:aws:iam::ACCOUNT:role/vidray-worker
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
  image: vidray:1.3.0
  container_name: vidray
  # Ray asks for the NVIDIA runtime, which shows a plain image no card.
  worker_run_options: ["--gpus all", "--env NVIDIA_DRIVER_CAPABILITIES=compute,utility,video"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: {Name: vidray-head}
      ImageId: ami-YOURS
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3}
  gpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 16, GPU: 1}
    node_config:
      InstanceType: g6.4xlarge
      ImageId: ami-YOURS
      IamInstanceProfile: {Name: vidray-worker}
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

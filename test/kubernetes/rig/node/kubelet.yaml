apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
tlsCertFile: /payload/certificate.pem
tlsPrivateKeyFile: /payload/key.pem
authentication:
  x509: { clientCAFile: /payload/certificate.pem }
podPidsLimit: 4096
# The guest has no iptables.
makeIPTablesUtilChains: false
# No image could be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: { memory.available: 50Mi }
# Emulation makes each look at the cgroups costly.
nodeStatusUpdateFrequency: 20s

# Follows the current context of a kubeconfig instead of the demo. See docs/deployment.md.
#   export KSCHEDULER_KUBECONFIG=/path/to/kubeconfig
#   docker compose -f docker-compose.yml -f deploy/compose-cluster.yml up --build --detach
x-kubeconfig: &kubeconfig
  environment:
    KUBECONFIG: /etc/kscheduler/kubeconfig
  volumes:
    - type: bind
      source: ${KSCHEDULER_KUBECONFIG:?set it to the path of a kubeconfig}
      target: /etc/kscheduler/kubeconfig
      read_only: true

services:
  migrate:
    <<: *kubeconfig
    command: >-
      kscheduler role migrate --kubeconfig /etc/kscheduler/kubeconfig
      --url http://127.0.0.1:${KSCHEDULER_PORT:-8000}
  web: *kubeconfig
  engine: *kubeconfig

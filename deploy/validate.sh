#!/bin/bash
# Checks the Compose file, the systemd unit and the Kubernetes manifests, each with its own tool.
# The manifests go to a temporary API server on loopback, never to a cluster of yours.
set -euo pipefail
cd "$(dirname "$0")"

for tool in docker-compose systemd-analyze kubectl kube-apiserver etcd openssl python3; do
    command -v $tool >/dev/null || { echo "$tool is missing; see docs/operations.md" >&2; exit 1; }
done
work_directory=$(mktemp -d)
trap 'jobs -p | xargs -r kill -KILL; wait 2>/dev/null; rm -rf "$work_directory"' EXIT

compose=(docker-compose --env-file /dev/null --file compose/compose.yaml config --quiet)
GRAFANA_PASSWORD=any "${compose[@]}"
if GRAFANA_PASSWORD='' "${compose[@]}" 2>/dev/null; then
    echo "the stack would start without a password" >&2 && exit 1
fi
echo "ok: Compose"

# systemd-analyze requires the program to exist, and only warns of a misspelt key.
unit=$work_directory/sensor-monitor.service
sed 's|/opt/sensor-monitor/bin/sensor-monitor|/bin/true|' systemd/sensor-monitor.service >"$unit"
if ! findings=$(systemd-analyze verify "$unit" 2>&1) || [ -n "$findings" ]; then
    echo "$findings" >&2 && exit 1
fi
echo "ok: systemd"

find_free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }
etcd_url=http://127.0.0.1:$(find_free_port) port=$(find_free_port) token=$(openssl rand -hex 16)
etcd --data-dir "$work_directory/etcd" --listen-client-urls "$etcd_url" --advertise-client-urls "$etcd_url" \
    --listen-peer-urls "http://127.0.0.1:$(find_free_port)" &>"$work_directory/etcd.log" &
openssl genrsa -out "$work_directory/key.pem" 2048 2>/dev/null
echo "$token,validate,validate,system:masters" >"$work_directory/tokens.csv"
kube-apiserver --etcd-servers "$etcd_url" --bind-address 127.0.0.1 --secure-port "$port" \
    --advertise-address 127.0.0.1 --endpoint-reconciler-type none --cert-dir "$work_directory" \
    --token-auth-file "$work_directory/tokens.csv" --service-cluster-ip-range 10.96.0.0/24 \
    --service-account-issuer validate --service-account-key-file "$work_directory/key.pem" \
    --service-account-signing-key-file "$work_directory/key.pem" &>"$work_directory/api.log" &
kubectl=(kubectl --kubeconfig /dev/null --cache-dir "$work_directory/cache" --server "https://127.0.0.1:$port"
    --certificate-authority "$work_directory/apiserver.crt" --token "$token")
attempt_count=0
until "${kubectl[@]}" get --raw /readyz &>/dev/null; do
    [ $((++attempt_count)) -lt 90 ] || { tail "$work_directory/api.log" >&2 && exit 1; }
    sleep 1
done
"${kubectl[@]}" label namespace default pod-security.kubernetes.io/warn=restricted >/dev/null
"${kubectl[@]}" apply --kustomize kubernetes --validate=strict --warnings-as-errors
echo "ok: Kubernetes, under the restricted Pod Security standard"

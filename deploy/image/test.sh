#!/bin/bash
# Builds the Dockerfile with buildah and runs the demo in it. Needs root, but no container engine.
# Unless BASE_IMAGE names an image to pull, the base is made with debootstrap, and cached.
set -euo pipefail
cd "$(dirname "$0")/../.."

exit_with_error() { echo "image-test: $*" >&2; exit 1; }
report_success() { echo "ok: $*"; }

[ "$(id -u)" = 0 ] || exit_with_error "run it as root"
for tool in buildah debootstrap curl python3; do
    command -v $tool >/dev/null || exit_with_error "$tool is missing; apt install $tool"
done

work_directory=$(mktemp -d)
buildah_pid=
clean_up() {
    if [ -n "$buildah_pid" ]; then kill "$buildah_pid" 2>/dev/null && wait "$buildah_pid" || true; fi
    rm -rf --one-file-system "$work_directory"
}
trap clean_up EXIT
buildah=(buildah --storage-driver vfs --root "$work_directory/storage" --runroot "$work_directory/run")
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker # OCI images have no health check.

make_base() {
    local root=${XDG_CACHE_HOME:-$HOME/.cache}/sensor-monitor/base-bookworm
    if [ ! -d "$root" ]; then
        rm -rf --one-file-system "$root.partial" && mkdir -p "$root.partial"
        debootstrap --variant=minbase --include=python3,python3-venv bookworm "$root.partial" >&2
        mv "$root.partial" "$root"
    fi
    local container
    container=$("${buildah[@]}" from scratch)
    "${buildah[@]}" add --quiet "$container" "$root" /
    # Use the host's CA certificates, for networks that inspect TLS.
    "${buildah[@]}" add --quiet "$container" /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
    "${buildah[@]}" config --env PATH=/usr/sbin:/usr/bin --env PIP_CERT=/etc/ssl/certs/ca-certificates.crt "$container"
    "${buildah[@]}" commit --quiet --rm "$container" sensor-monitor-base
}

base=${BASE_IMAGE:-$(make_base)}
"${buildah[@]}" build --build-arg "BASE_IMAGE=$base" --tag sensor-monitor . >&2
container=$("${buildah[@]}" from --pull-never sensor-monitor)
root=$("${buildah[@]}" mount "$container")
report_success "the image builds"

# `buildah run` ignores the entry point and the health check, so they are read from the image.
get_setting() { "${buildah[@]}" inspect --type image --format "{{range .Docker.Config.$1}}{{println .}}{{end}}" sensor-monitor; }
mapfile -t entry_point < <(get_setting Entrypoint)
mapfile -t health_check < <(get_setting Healthcheck.Test | tail -n +2)

port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
# Or buildah may mount its own directory for a declared volume on top of the one given.
"${buildah[@]}" config --volume /tmp- --volume /var/lib/sensor-monitor- "$container"
install -d -m 1777 "$work_directory/tmp"
install -d -o 10001 "$work_directory/state"
run_in_container=("${buildah[@]}" run --volume "$work_directory/tmp:/tmp" --volume "$work_directory/state:/var/lib/sensor-monitor"
    --env "HEALTH_URL=http://127.0.0.1:$port/healthz" "$container" --)

! "${run_in_container[@]}" "${health_check[@]}" 2>/dev/null || exit_with_error "the health check passes with no daemon"

"${run_in_container[@]}" sh -c 'echo $$ >/tmp/pid; exec "$@"' sh "${entry_point[@]}" \
    demo --listen "127.0.0.1:$port" >"$work_directory/log" 2>&1 &
buildah_pid=$!
alert_pattern='^sensor_monitor_alert_firing{.*channel="[^"].*} 1$'
elapsed_seconds=0
until curl --silent --noproxy '*' "http://127.0.0.1:$port/metrics" | grep "$alert_pattern" >"$work_directory/alerts"; do
    kill -0 "$buildah_pid" && [ $((++elapsed_seconds)) -lt 180 ] || exit_with_error "the demo named no fault: $(cat "$work_directory/log")"
    sleep 1
done
report_success "the demo names a fault after about $elapsed_seconds s: $(head -n 1 "$work_directory/alerts")"

daemon_pid=$(cat "$work_directory/tmp/pid")
[ "$(stat --format %u "/proc/$daemon_pid")" = 10001 ] || exit_with_error "the daemon does not run as user 10001"
report_success "it runs as user 10001"

"${run_in_container[@]}" "${health_check[@]}" || exit_with_error "the health check fails"
report_success "the health check passes, and fails without a daemon"

list_kernels() { (cd "$1" && find . -name '*.nbc' | sort); }
diff <(list_kernels "$root/opt/kernels") <(list_kernels "$work_directory/tmp/kernels") || exit_with_error "kernels were compiled at run time"
report_success "every kernel was loaded from the cache"

kill -TERM "$daemon_pid"
wait "$buildah_pid" || exit_with_error "SIGTERM did not stop it cleanly: $(cat "$work_directory/log")"
buildah_pid=
report_success "SIGTERM stops it cleanly"

written=$(find "$root" -path "$root/var/lib/sensor-monitor" -prune -o -user 10001 -print)
[ -z "$written" ] || exit_with_error "it wrote to the root file system: $written"
report_success "it wrote only to its two volumes"

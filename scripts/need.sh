#!/bin/sh
# Installs those of the named tools that are missing, from Debian's or Ubuntu's packages.
# It starts no service, and enables none: the tests run their own servers.
set -eu
PATH=$PATH:/usr/sbin

have() {
	case $1 in
	nginx-lua) test -e /usr/lib/nginx/modules/ngx_http_lua_module.so ;;
	nginx-redis) test -e /usr/share/lua/5.1/nginx/redis.lua ;;
	venv) python3 -c 'import ensurepip' 2>/dev/null ;;
	*) command -v "$1" >/dev/null ;;
	esac
}

package() {
	case $1 in
	apache2) echo apache2-bin ;; # without the service
	cc) echo gcc libc6-dev ;;    # for the race detector
	java) echo default-jdk-headless ;;
	mvn) echo maven ;;
	nginx-lua) echo libnginx-mod-http-lua ;;
	nginx-redis) echo lua-nginx-redis ;;
	venv) echo python3-venv ;;
	*) echo "$1" ;;
	esac
}

missing=
for tool in "$@"; do
	have "$tool" || missing="$missing $(package "$tool")"
done
[ -n "$missing" ] || exit 0

give_up() {
	echo "Missing:$missing. $1" >&2
	exit 1
}

command -v apt-get >/dev/null ||
	give_up "Those are Debian's package names, and this system has no apt-get: install their equivalents, and run this again."
sudo=
if [ "$(id -u)" != 0 ]; then
	sudo=sudo
	command -v sudo >/dev/null || give_up "Run this as root: apt-get install$missing"
fi

echo "These packages are missing, and will now be installed with ${sudo:+sudo }apt-get, with what they depend on:"
echo " $missing"
echo "No service will be started or enabled. To install them yourself instead, press Ctrl-C."
[ ! -t 0 ] || sleep 5

init_scripts=${DPKG_ROOT:-}/etc/init.d
new_services=
for service in nginx redis-server haproxy; do
	[ -e "$init_scripts/$service" ] || new_services="$new_services $service"
done

# A package starts its service through one of these two programs, so dpkg is given a PATH in which they do nothing.
# Unlike a policy-rc.d, this leaves nothing on the system if the script is killed.
stand_ins=$(mktemp -d)
trap 'rm -rf "$stand_ins"' EXIT
ln -s /bin/true "$stand_ins/invoke-rc.d"
ln -s /bin/true "$stand_ins/deb-systemd-invoke"

installed=true
# shellcheck disable=SC2086 # The list is meant to be split.
$sudo apt-get update -qq &&
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
		-o DPkg::Path="$stand_ins:/usr/sbin:/usr/bin:/sbin:/bin" $missing ||
	installed=false

# The packages also set their services to start at boot. This undoes that, for systemd too.
for service in $new_services; do
	[ ! -e "$init_scripts/$service" ] || $sudo update-rc.d "$service" disable
done
$installed || give_up "apt-get could not install them; its reason is above."

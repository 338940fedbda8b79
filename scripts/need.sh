#!/bin/sh
# Installs those of the named tools that are missing, from Debian's or Ubuntu's packages.
set -eu
PATH=$PATH:/usr/sbin

missing=
for tool in "$@"; do
	file='' package=$tool
	case $tool in
	cc) package="gcc libc6-dev" ;; # for the race detector
	java) package=default-jdk-headless ;;
	mvn) package=maven ;;
	nginx-lua) package=libnginx-mod-http-lua file=/usr/lib/nginx/modules/ngx_http_lua_module.so ;;
	nginx-redis) package=lua-nginx-redis file=/usr/share/lua/5.1/nginx/redis.lua ;;
	esac
	if [ ! -e "$file" ] && ! command -v "$tool" >/dev/null; then
		missing="$missing $package"
	fi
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

echo "Installing$missing"
# shellcheck disable=SC2086 # The list is meant to be split.
{ $sudo apt-get update -qq && $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing; } ||
	give_up "apt-get could not install them; its reason is above."

#!/bin/sh
# Usage: dist.sh VERSION OS/ARCH...
# Fills dist/ with an archive for each platform, a .deb for each Linux one, and their checksums.
set -eu
umask 022
cd "$(dirname "$0")/.."
version=${1#v}
shift
case $version in
[!0-9]* | *[!0-9A-Za-z.+-]* | "")
	echo "VERSION is '$version'; give one such as 1.2.0 or v1.2.0-rc1" >&2
	exit 1
	;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf dist
mkdir dist "$work/completions"
export CGO_ENABLED=0

build() {
	go build -trimpath -ldflags "-s -w -X github.com/downspout-go/downspout/service.release=$version" -o "$1" ./cmd/downspout
}

# put MODE FILE PATH copies a file into the package.
put() {
	mkdir -p "$(dirname "$root/$3")"
	install -m "$1" "$2" "$root/$3"
}

deb() {
	binary=$1 arch=$2 root=$work/deb-$2
	put 755 "$binary" usr/bin/downspout
	put 644 deployments/systemd/downspout.service lib/systemd/system/downspout.service
	put 644 deployments/systemd/downspout.yaml etc/downspout/downspout.yaml
	put 600 deployments/systemd/environment etc/downspout/environment
	put 644 "$work/completions/downspout.bash" usr/share/bash-completion/completions/downspout
	put 644 "$work/completions/downspout.zsh" usr/share/zsh/vendor-completions/_downspout
	put 644 "$work/completions/downspout.fish" usr/share/fish/vendor_completions.d/downspout.fish
	put 644 LICENSE usr/share/doc/downspout/copyright
	for file in docs/*.md docs/guides/*.md docs/*.png; do put 644 "$file" "usr/share/doc/downspout/${file#docs/}"; done
	for file in configs/*.yaml; do put 644 "$file" "usr/share/doc/downspout/examples/${file##*/}"; done
	size=$(du -sk "$root" | cut -f1)
	put 644 deployments/deb/conffiles DEBIAN/conffiles
	put 755 deployments/deb/postinst DEBIAN/postinst
	put 755 deployments/deb/prerm DEBIAN/prerm
	# To dpkg, it is a tilde that puts 1.2.0-rc1 before 1.2.0.
	sed "s/@VERSION@/$(echo "$version" | tr - '~')/; s/@ARCH@/$arch/; s/@SIZE@/$size/" deployments/deb/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "dist/downspout_${version}_$arch.deb" >/dev/null
}

build "$work/native"
for shell in bash zsh fish; do
	"$work/native" completion $shell >"$work/completions/downspout.$shell"
done

for platform in "$@"; do
	os=${platform%/*} arch=${platform#*/}
	name=downspout_${version}_${os}_$arch
	echo "Building $name"
	mkdir "$work/$name"
	(export GOOS="$os" GOARCH="$arch" && build "$work/$name/downspout")
	cp -R LICENSE configs docs deployments/systemd deployments/monitoring "$work/completions" "$work/$name"
	rm -f "$work/$name"/docs/*.go
	tar -C "$work" --owner=0 --group=0 --numeric-owner -czf "dist/$name.tar.gz" "$name"
	if [ "$os" = linux ]; then deb "$work/$name/downspout" "$arch"; fi
done

cd dist
sha256sum downspout_* >SHA256SUMS
ls

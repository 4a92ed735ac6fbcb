# shellcheck shell=bash
# Fetches Debian's cloud kernels for scripts/guest. Source it after tools.sh.

# The Debian archive that this machine uses. Ubuntu uses none, but its python-apt knows Debian's.
debian_mirror() {
    local mirror=${CAIRN_DEBIAN_MIRROR:-} template=/usr/share/python-apt/templates/Debian.info
    # shellcheck disable=SC2016 # apt expands these.
    if [[ -z $mirror ]] && grep -qx ID=debian /etc/os-release; then
        mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
        [[ $mirror ]] || mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' |
            awk '/\/debian\/$/ && !found++')
    fi
    if [[ -z $mirror ]]; then
        need_packages python-apt-common
        mirror=$(awk '/^BaseURI: .*\/debian\/?$/ && !found++ { print $2 }' "$template")
    fi
    [[ $mirror ]] || die "cannot find a Debian mirror. Set CAIRN_DEBIAN_MIRROR to the URL of one."
    echo "$mirror"
}

# fetch_kernel VERSION SUITE IMAGE: downloads with an apt state of its own, and installs nothing.
fetch_kernel() (
    local version=$1 suite=$2 image=$3 mirror package
    need_packages debian-archive-keyring xz-utils
    mirror=$(debian_mirror) || exit
    say "fetching Linux $version from Debian $suite"
    state=$(mktemp -d "$image.XXXXXX") || exit
    trap 'rm -rf "$state"' EXIT
    cd "$state" || exit
    mkdir -p lists/partial cache empty
    touch status
    echo "deb [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >sources.list
    local apt=(
        -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/empty"
        -o "Dir::Etc::PreferencesParts=$state/empty" -o "Dir::State::Lists=$state/lists"
        -o "Dir::State::Status=$state/status" -o "Dir::Cache=$state/cache"
        -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)"
    )
    # The machine's own hooks have no business with these lists.
    printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >apt.conf
    apt-get -c apt.conf "${apt[@]}" -qq update >&2 || die "cannot read Debian $suite at $mirror"
    package=$(apt-cache "${apt[@]}" pkgnames "linux-image-$version." |
        grep -E -- '-cloud-amd64-unsigned$' | sort -V | tail -n 1)
    [[ $package ]] || die "Debian $suite at $mirror has no cloud kernel $version"
    apt-get "${apt[@]}" -qq download "$package" >&2 || die "cannot download $package"
    dpkg-deb --fsys-tarfile ./*.deb | tar -x --wildcards '*/vmlinuz-*' '*/block/loop.ko*' ||
        die "cannot unpack $package"
    find . -type f -name loop.ko.xz -exec unxz {} \;
    find . -type f -name loop.ko -exec mv {} "$image.loop.ko" \;
    find . -type f -name 'vmlinuz-*' -exec mv {} "$image" \;
)

# kernel_image VERSION: prints the path of that kernel, which is fetched the first time. One of
# its modules lies beside it, with the suffix .loop.ko.
kernel_image() {
    local image=$CAIRN_CACHE/kernels/vmlinuz-$1 suite
    case $1 in
    5.10) suite=bullseye ;;
    6.1) suite=bookworm ;;
    6.12) suite=trixie ;;
    *) die "there is no kernel \"$1\". Choose 5.10, 6.1 or 6.12." ;;
    esac
    mkdir -p "${image%/*}"
    [[ -s $image && -s $image.loop.ko ]] || fetch_kernel "$1" "$suite" "$image" || return
    echo "$image"
}

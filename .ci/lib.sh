# Installers shared by the CI scripts. Source this file from the repository root.

# Installs those of the named Debian packages that are missing.
need_debian() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    if ((${#missing[@]})); then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -yqq --no-install-recommends "${missing[@]}" >/dev/null
    fi
}

# Installs the named PyPI packages into target/python and puts its `python` first on PATH.
need_python() {
    [[ -x target/python/bin/python ]] || python3 -m venv target/python
    target/python/bin/pip install -q --disable-pip-version-check "$@"
    PATH=$PWD/target/python/bin:$PATH
}

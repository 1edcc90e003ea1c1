"""A stand-in for the images `python` and `redis`, made of Debian's packages, since the guest has no network."""

from tests.systemd.image import as_root, cached, debian_root, gpuq_requirements, pip_for_guest, project_file

# It has the packages that the Dockerfile asks apt for, and knows no source of others.
PACKAGES = "python3 python3-venv python-is-python3 redis-tools curl git"
# Docker takes the guest a second for every few megabytes.
UNUSED = (
    *("usr/share/doc", "usr/share/man", "usr/share/locale", "usr/share/perl", "usr/share/zoneinfo", "usr/lib/git-core"),
    *("usr/lib/x86_64-linux-gnu/perl", "usr/lib/x86_64-linux-gnu/gconv", "etc/apt/sources.list"),
)
WHEELS = "wheels"


def cached_archive():
    """The image's files, for `docker import`."""
    requirements = [*gpuq_requirements(), *project_file()["build-system"]["requires"]]

    def build(directory, scratch):
        pip_for_guest("download", "--dest", scratch / WHEELS, *requirements)
        (directory / "base.tar").touch()
        with debian_root(scratch, PACKAGES) as root:
            as_root("rm", "-rf", *(root / path for path in UNUSED))
            as_root("cp", "-r", scratch / WHEELS, root)
            as_root("ln", "-s", "/usr/bin/redis-check-rdb", root / "usr/local/bin/redis-server")
            as_root("tar", "--create", "--file", directory / "base.tar", "--directory", root, ".")

    return cached("the containers' base image", (PACKAGES, UNUSED, requirements), build) / "base.tar"

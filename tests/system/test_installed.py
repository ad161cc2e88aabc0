"""The package and the tarball under systemd itself, in qemu. scripts/test-install runs these."""

import json
import shutil
import subprocess

import numpy as np
import pytest

from tests.support.clients import BUILD
from tests.support.guest import boot
from tests.support.models import DIGIT_SAMPLE, DIGITS, save_model
from tests.support.packages import debian_package, previous_debian_package, tarball

pytestmark = pytest.mark.long

# There is no network to fetch them from later.
DEBIAN_12_PACKAGES = ["ocl-icd-libopencl1", "pocl-opencl-icd", "libllvm19", "libcjson1"]
DEBIAN_12_PACKAGES += ["libcpuinfo0", "libevent-core-2.1-7", "libhttp-parser2.9", "libyaml-0-2"]
CONFIG = "/etc/tensord/tensord.yaml"
DROP_INS = "/etc/systemd/system/tensord.service.d"
MODEL = "/srv/digits.json"
SHARE_MODELS = "install -D -m 644 -t /srv digits/digits.* digits/negate.onnx"
CLEAN_UP = f"""
    [ ! -e /opt/tensord/install ] || /opt/tensord/install --purge
    dpkg --purge tensord
    rm -rf /var/lib/tensord {DROP_INS} /etc/udev/rules.d/*
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    shutil.copytree(DIGITS.parent, folder / "digits")
    text = "negate (float[1, 8, 8] x) => (float[1, 8, 8] y) { y = Neg(x) }"
    save_model(folder / "digits/negate.onnx", text)
    (folder / "tarball").mkdir()
    archive = tarball(BUILD, tmp_path_factory.mktemp("tarball"))
    subprocess.run(
        ["tar", "-xf", archive, "-C", folder / "tarball", "--strip-components=1"], check=True
    )
    shutil.copy(previous_debian_package(), folder / "old.deb")
    shutil.copy(debian_package(BUILD, tmp_path_factory.mktemp("package")), folder / "new.deb")
    return folder


@pytest.fixture(scope="module")
def debian_12(files, tmp_path_factory):
    with boot("bookworm", DEBIAN_12_PACKAGES, files, tmp_path_factory.mktemp("bookworm")) as guest:
        guest.run(SHARE_MODELS)
        yield guest


def configure(guest, **config):
    guest.run(f"echo '{json.dumps(config)}' >{CONFIG}; systemctl reload tensord")


def status(guest):
    return json.loads(guest.run("tensorctl status --json"))["models"]


def assert_it_classifies(guest, model="digits"):
    assert "  3: 0.9" in guest.run(f"tensorctl infer {model} digits/sample.npy --top 1")


def unit_property(guest, name):
    return guest.run(f"systemctl show --value --property {name} tensord")


def install(guest, command):
    """It must start the service, but does not wait for that."""
    guest.run(f"""
        {command}
        [[ $(systemctl list-jobs) == *tensord.service* ]] || systemctl is-active tensord
        systemctl start tensord
    """)


def run_in_sandbox(guest, command):
    """Beside the daemon, as a part of a reload. Returns what it printed."""
    guest.run(f"""
        echo 'exec >/var/cache/tensord/printed 2>&1; {command}' >/srv/probe
        mkdir -p {DROP_INS}
        printf '%s\\n' [Service] 'ExecReload=-sh /srv/probe' >{DROP_INS}/probe.conf
        systemctl daemon-reload; systemctl reload tensord
        rm {DROP_INS}/probe.conf; systemctl daemon-reload
    """)
    return guest.run("cat /var/cache/tensord/printed")


@pytest.fixture(scope="class")
def installed(debian_12):
    debian_12.run(CLEAN_UP)
    install(debian_12, "apt-get install -y ./new.deb")
    return debian_12


class TestTheService:
    @pytest.fixture
    def guest(self, installed):
        configure(installed, models={"digits": {"path": MODEL}})
        return installed

    def test_it_is_enabled_and_serves_its_group_only(self, guest):
        assert guest.run("systemctl is-enabled tensord tensord.socket").split() == ["enabled"] * 2
        assert unit_property(guest, "StatusText").startswith("1 ")
        assert_it_classifies(guest)
        ask = "setpriv --reuid nobody --regid {} --clear-groups env -i /usr/bin/tensorctl status"
        assert "READY" in guest.run(ask.format("tensord"))
        assert "Permission denied" in guest.attempt(ask.format("nogroup"))[1]

    def test_the_socket_starts_it(self, guest):
        guest.run("systemctl stop tensord.service")
        assert unit_property(guest, "ActiveState") == "inactive"
        assert_it_classifies(guest)
        guest.wait_until("systemctl is-active tensord")

    def test_a_reload_applies_a_good_config_and_fails_on_a_bad_one(self, guest):
        process = unit_property(guest, "MainPID")
        configure(guest, models={"other": {"path": MODEL}})
        assert status(guest).keys() == {"other"}
        assert guest.attempt(f"echo 'modles:' >{CONFIG}; systemctl reload tensord")[0] != 0
        assert "modles" in guest.run("journalctl -u tensord -p warning")
        assert_it_classifies(guest, "other")
        assert unit_property(guest, "MainPID") == process

    def test_the_watchdog_spares_it_until_it_hangs(self, guest):
        process = unit_property(guest, "MainPID")
        guest.run("sleep 45")
        assert unit_property(guest, "MainPID") == process
        guest.run(f"kill -STOP {process}")
        guest.wait_until(f"[ ! -e /proc/{process} ]")
        guest.wait_until("systemctl is-active tensord")
        assert "Failed with result 'watchdog'" in guest.run("journalctl -u tensord")
        assert_it_classifies(guest)

    def test_opencl_runs_in_the_sandbox(self, guest):
        model = {"path": "/srv/negate.onnx", "target": "opencl", "fallback": False}
        configure(guest, models={"negate": model})
        assert status(guest)["negate"]["target"].startswith("opencl")
        reply = json.loads(guest.run("tensorctl infer negate digits/sample.npy --json"))
        assert np.array_equal(
            np.float32(reply["outputs"][0]["data"]), -np.load(DIGIT_SAMPLE).ravel()
        )
        guest.run("[ -d /var/cache/tensord-drivers/pocl ]")

    def test_the_sandbox_hides_and_protects(self, guest):
        guest.run("mkdir -p -m 777 /home/open /srv/open")
        printed = run_in_sandbox(guest, "id -Gn; ls /home/open; touch /srv/open/file")
        groups, home, elsewhere = printed.splitlines()
        assert set(groups.split()) == {"tensord", "video", "render"}
        assert "Permission denied" in home and "Read-only" in elsewhere

    def test_a_gpu_that_gets_its_number_later_can_be_opened(self, guest):
        """As a Jetson's does. No driver has this number, so an open that is allowed finds none."""
        guest.run("""
            mknod /dev/late-gpu c 499 0; mknod /dev/late-disk b 499 0; mknod /dev/other c 499 1
            chgrp video /dev/late-*; chmod 660 /dev/late-* /dev/other
        """)
        gpu, disk, other = run_in_sandbox(
            guest, "cat /dev/late-gpu /dev/late-disk /dev/other"
        ).split("\n")
        assert "No such device" in gpu and "not permitted" in disk and "denied" in other

    def test_nvidias_nodes_are_made_before_it_starts(self, guest):
        guest.run("""
            stand_in=/usr/local/bin/nvidia-modprobe
            echo '#!/bin/sh' >$stand_in; chmod +x $stand_in
            echo 'mknod "/dev/made$*" c 498 0' >>$stand_in
            systemctl restart tensord; rm $stand_in
        """)
        assert guest.run("ls -d /dev/made*").splitlines() == [
            "/dev/made--create-nvidia-device-file=255",
            "/dev/made--unified-memory --create-nvidia-device-file=0",
        ]

    def test_vtas_rule_hands_over_a_uio_device(self, guest):
        guest.run("""
            modprobe uio_pci_generic; echo 1234 11e8 >/sys/bus/pci/drivers/uio_pci_generic/new_id
            udevadm settle
        """)
        probe = "exec 3<>/dev/uio0 && echo opened"
        assert "Permission denied" in run_in_sandbox(guest, probe)
        guest.run(f"""
            cp /usr/share/tensord/vta/70-tensord-vta.rules /etc/udev/rules.d
            cp /usr/share/tensord/vta/vta.conf {DROP_INS}
            udevadm control --reload; udevadm trigger --settle --subsystem-match=uio
        """)
        assert run_in_sandbox(guest, probe) == "opened"


def test_an_upgrade_keeps_what_was_stored_and_a_purge_keeps_pushed_models(debian_12):
    guest = debian_12
    guest.run(CLEAN_UP)
    install(guest, "dpkg -i old.deb")
    configure(guest, listen={"allow_push": True}, models={"digits": {"path": MODEL}})
    guest.run(f"tensorc {MODEL} -o old.bundle; tensorctl push pushed old.bundle")
    config = guest.run(f"cat {CONFIG}")

    install(guest, "dpkg -i new.deb")
    guest.run(f"cmp /proc/{unit_property(guest, 'MainPID')}/exe /usr/bin/tensord")
    assert "prepare-devices" in unit_property(guest, "ExecStartPre")
    assert guest.run(f"cat {CONFIG}") == config
    assert_it_classifies(guest)
    assert_it_classifies(guest, "pushed")
    # This config has no cache.dir. The cache must not move, for it holds the tuning records.
    assert guest.run("find /var/cache/tensord -type f -newer old.bundle")
    assert guest.run("find /var/cache/tensord-drivers -type f") == ""

    guest.run("dpkg --purge tensord")
    assert unit_property(guest, "LoadState") == "not-found"
    assert guest.attempt("systemctl is-active tensord tensord.socket")[0] != 0
    assert guest.run("find /etc /usr /var/cache /run/tensord -mindepth 1 -name '*tensord*'") == ""
    kept = guest.run("cat /var/lib/tensord/daemons/*/models/pushed.json")
    guest.run(f"cmp old.bundle /var/lib/tensord/daemons/*/files/{json.loads(kept)['push']}")


def loaded_glibc(guest):
    return guest.run(f"grep -om 1 '/.*/libc[.-].*' /proc/{unit_property(guest, 'MainPID')}/maps")


def test_the_tarball_takes_over_from_the_package_and_uses_a_new_enough_glibc(debian_12):
    guest = debian_12
    guest.run(CLEAN_UP)
    install(guest, "dpkg -i new.deb")
    assert "Debian package is installed" in guest.attempt("tarball/install")[1]
    configure(guest, models={"digits": {"path": MODEL}})
    install(guest, "dpkg --remove tensord; tarball/install; dpkg --purge tensord")
    assert MODEL in guest.run(f"cat {CONFIG}")
    assert_it_classifies(guest)
    assert "pthread" in guest.run("tensorctl devices")  # PoCL's name for the CPU
    assert loaded_glibc(guest).startswith("/usr/lib/")


def test_the_tarball_serves_on_an_older_glibc_without_llvm(files, tmp_path):
    with boot("bullseye", [], files, tmp_path) as guest:
        guest.run(SHARE_MODELS)
        assert guest.run("getconf GNU_LIBC_VERSION") == "glibc 2.31"
        assert guest.run("find / -xdev -ipath '*llvm*'") == ""
        install(guest, "tarball/install")
        configure(guest, models={"digits": {"path": MODEL}})
        assert_it_classifies(guest)
        assert loaded_glibc(guest).startswith("/opt/tensord/")

        code, printed = guest.attempt("touch /opt/tensord/mine.onnx; tarball/install")
        assert code == 1 and "/opt/tensord/mine.onnx" in printed
        process = unit_property(guest, "MainPID")
        install(guest, "rm /opt/tensord/mine.onnx; tarball/install")
        assert unit_property(guest, "MainPID") != process
        assert_it_classifies(guest)

        guest.run("/opt/tensord/install --purge")
        assert guest.run("find /etc /opt /usr /var/cache -name '*tensor*'") == ""

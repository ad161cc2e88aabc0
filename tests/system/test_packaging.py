"""The product as it is installed and deployed."""

import os
import re
import subprocess
import textwrap

import pytest
import yaml

from tests.support.clients import BUILD
from tests.support.daemon import BIN, IS_SANITIZED, ROOT, Daemon, refusal, run
from tests.support.emulation import cross_build
from tests.support.models import save_small_network
from tests.support.packages import debian_package, field

PACKAGING = ROOT / "packaging"
PROGRAMS = ["tensord", "tensorc", "tensorctl"]
# Run in a folder that holds net.onnx, with the programs on the PATH and $PREFIX set.
USE_IT = """
    digits=$PREFIX/share/tensord/examples/digits
    tensorc net.onnx -o net.bundle
    tensord $digits/digits.json net.onnx --http off --socket sock --cache-dir cache &
    trap 'kill $!' EXIT
    until [ -S sock ]; do kill -0 $!; sleep 0.1; done
    tensorctl --socket sock reload >/dev/null
    tensorctl --socket sock status
    tensorctl --socket sock infer digits $digits/sample.npy --top 1
"""


def shell(script, folder, wrapper=(), **env):
    command = [*wrapper, "bash", "-ec", textwrap.dedent(script)]
    result = subprocess.run(
        command, cwd=folder, env=os.environ | env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_it_was_used(printed):
    assert "net.bundle: " in printed and printed.count("READY") == 2
    assert "  3: 0.9" in printed


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    shell(f"cmake --install {BUILD} --prefix {prefix}", prefix)
    return prefix


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_man_page_has_every_option(prefix, program):
    page = prefix / "share/man/man1" / f"{program}.1"
    shown = subprocess.run(
        ["groff", "-man", "-ww", "-Tascii", "-P-cbu", page], capture_output=True, text=True
    )
    assert shown.stderr == ""
    for entry in re.findall(r"^  (\S+)", run(program, "--help").stdout, re.MULTILINE):
        assert re.search(rf"^ {{7}}{entry}\b", shown.stdout, re.MULTILINE), entry


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("tensord --ch", ["--check"]),
        ("tensorc --disable-pass fast", ["fast-math"]),
        ("tensorctl --socket sock p", ["profile", "push"]),
        ("tensorctl --socket p", []),
        ("tensorctl infer p", []),
    ],
)
def test_completion(prefix, line, offered):
    program, *_, previous, word = [line.split()[0], *line.split()]
    script = f"""
        source share/bash-completion/completions/{program}
        COMP_WORDS=({line}) COMP_CWORD={len(line.split()) - 1}
        _tensord_complete {program} {word} {previous} || true
        echo "${{COMPREPLY[@]}}"
    """
    assert shell(script, prefix, PATH=f"{prefix}/bin:{os.environ['PATH']}").split() == offered


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    if IS_SANITIZED:
        pytest.skip("packages are made from the optimised build")
    return debian_package(BUILD, tmp_path_factory.mktemp("package"))


def test_the_package_asks_for_the_glibc_it_uses_and_for_one_llvm(package, tmp_path):
    printed = shell(f"dpkg -x {package} . && readelf -V usr/bin/* usr/lib/*.so", tmp_path)
    newest = max(map(int, re.findall(r"GLIBC_2\.(\d+)", printed)))
    assert f"libc6 (>= 2.{newest})" in field(package, "Depends")
    assert "libllvm19" in field(package, "Depends") and field(package, "Recommends") == "lld-19"
    assert "libvulkan1" in field(package, "Suggests") and "vulkan" not in field(package, "Depends")


def test_the_package_reads_no_table_that_debian_13_lays_out_differently(package, tmp_path):
    imported = shell(f"dpkg -x {package} . && nm -D usr/bin/* usr/lib/*.so", tmp_path).split()
    assert "cpuinfo_initialize" in imported and "cpuinfo_isa" not in imported


def test_a_runtime_package_asks_for_the_boards_libraries_and_offers_no_compiler(tmp_path):
    package = debian_package(cross_build("armhf"), tmp_path)
    needs = {need.split()[0] for need in field(package, "Depends").split(",")}
    assert {"libc6", "libgcc-s1", "libevent-core-2.1-7"} <= needs and "libllvm19" not in needs
    assert field(package, "Architecture") == "armhf"
    assert "compiles" not in field(package, "Description")
    assert not re.search("tensorc\n|digits", shell(f"dpkg --contents {package}", tmp_path))


def test_the_debian_package(package, tmp_path):
    """It is installed on overlays that only this test sees, and with the source tree hidden."""
    confine = ["unshare", "--mount"]
    if os.geteuid() or subprocess.run([*confine, "true"]).returncode:
        pytest.skip("only root can install a package, in a mount namespace")
    save_small_network(tmp_path / "net.onnx")
    script = f"""
        mkdir layers
        mount -t tmpfs none layers
        for folder in usr etc var; do
          mkdir layers/$folder layers/$folder.work
          layers=lowerdir=/$folder,upperdir=$PWD/layers/$folder,workdir=$PWD/layers/$folder.work
          mount -t overlay overlay -o $layers /$folder || {{ echo no overlays; exit; }}
        done
        mount -t tmpfs none /run
        mount -t tmpfs none {ROOT}
        dpkg --no-triggers -i {package}
        id tensord
        grep ExecStart= /usr/lib/systemd/system/tensord.service
        tensord --check --config /etc/tensord/tensord.yaml
        ({USE_IT})
        echo '# edited' >> /etc/tensord/tensord.yaml
        dpkg --no-triggers -i {package}
        grep -q edited /etc/tensord/tensord.yaml
        dpkg --no-triggers --purge tensord
        [ ! -e /usr/bin/tensord ] && [ ! -e /etc/tensord ]
    """
    printed = shell(script, tmp_path, confine, PREFIX="/usr", PATH="/usr/sbin:/usr/bin:/sbin:/bin")
    if "no overlays" in printed:
        pytest.skip("this kernel has no overlay file system")
    assert "ExecStart=/usr/bin/tensord " in printed
    assert_it_was_used(printed)


@pytest.mark.long
def test_a_clone_installs_into_a_prefix(tmp_path):
    save_small_network(tmp_path / "net.onnx")
    script = f"""
        git clone -q file://{ROOT} clone
        (cd clone && cmake -B build && cmake --build build -j2)
        cmake --install clone/build --prefix $PREFIX
        rm -rf clone
        PATH=$PREFIX/bin:$PATH
        {USE_IT}
    """
    assert_it_was_used(shell(script, tmp_path, PREFIX=str(tmp_path / "prefix")))


def manifests(name):
    documents = yaml.safe_load_all((PACKAGING / "kubernetes" / name).read_text())
    return {document["kind"]: document for document in documents}


def test_the_daemon_set_passes_its_probes_without_the_token(tmp_path):
    found = manifests("daemonset.yaml")
    config = found["ConfigMap"]["data"]["tensord.yaml"]
    config = config.replace("/usr/share/tensord", str(ROOT)).replace("/etc/tensord-secret", ".")
    (tmp_path / "tensord.yaml").write_text(config)
    (tmp_path / "token").write_text("secret")
    [container] = found["DaemonSet"]["spec"]["template"]["spec"]["containers"]
    with Daemon("--config", tmp_path / "tensord.yaml") as daemon, daemon.tcp_client() as kubelet:
        for probe in ("livenessProbe", "readinessProbe"):
            assert kubelet.request("GET", container[probe]["httpGet"]["path"])[0].status == 200
        with refusal(401, "token"):
            kubelet.get("/v2/models/digits")


def test_the_serving_runtime_writes_a_valid_config(tmp_path):
    [container] = manifests("serving-runtime.yaml")["ServingRuntime"]["spec"]["containers"]
    save_small_network(tmp_path / "model.onnx")
    script = (
        container["args"][0]
        .replace("{{.Name}}", "net")
        .replace("exec tensord", f"{BIN}/tensord --check")
    )
    shell(re.sub("/mnt/models|/var/cache/tensord", str(tmp_path), script), tmp_path)
    config = yaml.safe_load((tmp_path / "kserve.yaml").read_text())
    assert config["models"] == {"net": {"path": str(tmp_path / "model.onnx")}}

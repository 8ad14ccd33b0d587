"""An installation of bus in a test's home, whose release the test can change as pip would."""

import shutil
import subprocess
import sys
import sysconfig
import venv

from tests.support.home import ROOT, HookedSession, wait_until

_NO_CACHES = shutil.ignore_patterns("__pycache__")


class Installation:
    """The home's `bus` is this one. It borrows its dependencies from the tests' environment."""

    def __init__(self, home):
        self.home, folder = home, home.root / "venv"
        venv.create(folder, symlinks=True)
        [self.site] = folder.glob("lib/*/site-packages")
        self.python, self.package = folder / "bin/python", self.site / "bus"
        (self.site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        command = folder / "bin/bus"
        command.write_text(f"#!{self.python}\nfrom bus.cli import main\nmain()\n")
        command.chmod(0o755)
        home.env["PATH"] = f"{command.parent}:{home.env['PATH']}"

    def remove(self):
        for folder in list(self.site.glob("bus*")):
            shutil.rmtree(folder)

    def put_current(self, *, without=None, is_next_format=False):
        """Each process that loads this code from now on is listed by `has_loaded`."""
        self.remove()
        draft = self.home.root / "draft-site"
        package = shutil.copytree(ROOT / "bus", draft / "bus", ignore=_NO_CACHES)
        for name in ("hooks", "plugin"):
            shutil.copytree(ROOT / name, package / "shipped" / name)
        shutil.copy(ROOT / "bus.schema.sql", package / "shipped")
        (loaded := self.home.root / "loaded").write_text("")
        note = f"with open({str(loaded)!r}, 'a') as f: print(__import__('os').getpid(), file=f)"
        _append(package / "__init__.py", note)
        if is_next_format:
            (package / "next.sql").write_text("CREATE TABLE next (id INTEGER);")
            step = f"MIGRATIONS.append({str(self.package / 'next.sql')!r})"
            _append(package / "store/migrations.py", step)
        files = [path.relative_to(draft) for path in package.rglob("*") if path.is_file()]
        (about := draft / "bus_for_agents-9.dist-info").mkdir()
        (about / "METADATA").write_text("Name: bus-for-agents\nVersion: 9\n")
        (about / "RECORD").write_text("".join(f"{path},,\n" for path in files))
        if without:
            (package / without).unlink()
        for folder in (about, package):
            folder.rename(self.site / folder.name)
        return self

    def has_loaded(self, pid):
        return str(pid) in self.loaders()

    def loaders(self):
        return (self.home.root / "loaded").read_text().split()

    def session(self, name, **options):
        """A session whose hooks and wake monitor run this installation."""
        return _Session(self, name, **options)


def _append(path, line):
    path.write_text(f"{path.read_text()}\n{line}\n")


class _Session(HookedSession):
    def __init__(self, installation, name, **options):
        self._python = str(installation.python)
        super().__init__(installation.home, name, **options)

    def command(self, event):
        words = super().command(event)
        return [self._python if word == sys.executable else word for word in words]

    def start_monitor(self, role="monitor"):
        script = (ROOT / "plugin/monitor.sh").read_text().replace("@PYTHON_FOR_SH@", self._python)
        return self.home.lines("sh", "-c", script, "monitor.sh", role, env=self.env)

    def monitor(self, role="monitor"):
        lines = self.start_monitor(role)
        wait_until(lambda: self.info.get("wake"), "the monitor to listen")
        return lines


def mail(home, sender, to=None):
    """Returns the bodies. It reads by SQL, since opening the database would migrate it."""
    rows = home.sql("SELECT to_name, body FROM mail WHERE from_name = ? ORDER BY id", sender)
    return [body for name, body in rows if to in (None, name)]


def declare_monitor(home):
    """Returns the file that it watches."""
    (watched := home.root / "watched").write_text("first")
    (folder := home.home / ".claude/monitors").mkdir(parents=True)
    watch = f"{{type: file-fingerprint, globs: ['{watched}']}}"
    (folder / "m.md").write_text(f"---\nwatch: {watch}\n---\nLook at it.\n")
    return watched


def until_it_has_a_baseline(home):
    wait_until(lambda: home.sql("SELECT 1 FROM monitors WHERE scope NOTNULL"), "a baseline")


def start_link(home, server, name, *options, **more):
    """Returns its remarks, once it has connected."""
    argv = "link", "run", server.url, "--as", name, *options
    link = home.lines("bus", *argv, stderr=subprocess.STDOUT, **more)
    assert "connected" in link.next()
    return link

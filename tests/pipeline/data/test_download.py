import hashlib
import http.server
import socket
import threading
import zipfile

import pytest

from fairteach.data.settings import Download
from fairteach.errors import InputError
from fairteach.pipeline.data.download import download

CONTENT = b"a,b\n1,2\n"
SHA256 = {"rows.csv": hashlib.sha256(CONTENT).hexdigest()}


@pytest.fixture
def fetch(tmp_path):
    def _fetch(folder=None, **sources):
        target = tmp_path / "out" / "rows.csv"
        target.parent.mkdir()
        try:
            download(Download(sha256=SHA256, **sources), {"rows.csv": target}, folder)
        except InputError:
            assert list(target.parent.iterdir()) == []
            raise
        return target.read_bytes()

    return _fetch


def test_from_a_plain_file(server, fetch):
    folder, address = server
    (folder / "any-name.csv").write_bytes(CONTENT)
    assert fetch(url=f"{address}/any-name.csv") == CONTENT


def test_from_a_zip_when_the_index_lacks_the_wheel(server, fetch):
    folder, address = server
    with zipfile.ZipFile(folder / "rows.zip", "w") as archive:
        archive.writestr("inner/rows.csv", CONTENT)
    assert fetch(wheel="carrier==1.0", url=f"{address}/rows.zip") == CONTENT


def test_from_a_wheel_when_the_users_copy_is_damaged(server, fetch, tmp_path):
    (tmp_path / "rows.csv").write_bytes(CONTENT[:-1])
    project = server[0] / "simple" / "carrier"
    project.mkdir(parents=True)
    with zipfile.ZipFile(project / "carrier-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("carrier/data/rows.csv", CONTENT)
        wheel.writestr("carrier-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        wheel.writestr(
            "carrier-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: carrier\nVersion: 1.0\n"
        )
    assert fetch(tmp_path, wheel="carrier==1.0") == CONTENT


def test_the_users_folder_needs_no_network(fetch, tmp_path):
    (tmp_path / "rows.csv").write_bytes(CONTENT)
    assert fetch(tmp_path) == CONTENT


@pytest.mark.parametrize("name", ["rows.csv", "rows.zip"])
def test_an_error_page_is_a_checksum_error(server, fetch, name):
    folder, address = server
    (folder / name).write_text("<html>Too many downloads</html>")
    with pytest.raises(InputError, match=r"(?s)wrong checksum.*download_folder"):
        fetch(url=f"{address}/{name}")


def test_a_quota_page_is_named_and_a_file_may_have_its_own_address(server, tmp_path):
    folder, address = server
    (folder / "1").write_bytes(CONTENT)
    (folder / "2").write_text("<!DOCTYPE html><html><title>Google Drive - Quota exceeded</title>")
    md5 = dict.fromkeys(["labels.txt", "images.zip"], hashlib.md5(CONTENT).hexdigest())
    spec = Download(md5=md5, url={"labels.txt": f"{address}/1", "images.zip": f"{address}/2"})
    targets = {name: tmp_path / name for name in md5}
    with pytest.raises(InputError, match=r"(?s)images.zip: it is a web page.*quota.*Put a good"):
        download(spec, targets, None)
    assert not any(path.exists() for path in targets.values())
    (folder / "2").write_bytes(CONTENT)
    download(spec, targets, None)
    assert [path.read_bytes() for path in targets.values()] == [CONTENT] * 2


def test_every_failed_source_is_named(server, fetch, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError) as error:
            fetch(tmp_path, wheel="carrier==1.0", url=f"http://127.0.0.1:{deaf.getsockname()[1]}/a")
    _, folder, wheel, url, remedy = str(error.value).splitlines()
    assert "it has no rows.csv" in folder
    assert "package index" in wheel
    assert "No matching distribution found for carrier==1.0" in wheel
    assert "unreachable" in url
    assert "download_folder" in remedy


def test_another_web_page_is_quoted_and_not_blamed_on_a_quota(server, fetch):
    folder, address = server
    (folder / "rows").write_text("<!DOCTYPE html><title>Sign in</title><p>You need access")
    with pytest.raises(InputError, match="starts `Sign in You need access`") as error:
        fetch(url=f"{address}/rows")
    assert "quota" not in str(error.value)


class AsksFirst(http.server.BaseHTTPRequestHandler):
    FORM = b"""<!DOCTYPE html><html><title>Virus scan warning</title>
        <form id="download-form" action="/confirmed" method="get"><input type="submit">
        <input type="hidden" name="id" value="7"><input type="hidden" name="uuid" value="a-b">"""

    def do_GET(self):
        confirmed = self.path == "/confirmed?id=7&uuid=a-b" and self.headers["Cookie"] == "seen=1"
        self.send_response(200)
        self.send_header("Set-Cookie", "seen=1")
        self.end_headers()
        self.wfile.write(CONTENT if confirmed else self.FORM)

    def log_message(self, *_):
        pass


def test_a_form_that_asks_to_confirm_the_download_is_sent(fetch, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), AsksFirst) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        try:
            assert fetch(url=f"http://127.0.0.1:{httpd.server_port}/download?id=7") == CONTENT
        finally:
            httpd.shutdown()

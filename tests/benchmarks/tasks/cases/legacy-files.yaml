about: Edit files in old encodings with CRLF and tabs, and keep their other bytes
prompt: >-
  Release 2.4.0: change the version wherever this product states its present one, and add
  "Größere Schrift im Menü" to the changelog under the new version.
setup: |
  def save(path, encoding, text):
      Path(path).write_bytes(text.replace("\n", "\r\n").encode(encoding))

  save("setup.iss", "cp1252", (
      "; Installation für Büro und Außendienst\n[Setup]\nAppName=Zählerstände\n"
      "AppVersion=2.3.1\n\n[Files]\nSource: \"zlib-2.3.1.dll\"; DestDir: \"{app}\"\n"
  ))
  save("version.h", "utf-8-sig", '#pragma once\n#define\tAPP_NAME\t"Zählerstände"\n#define\tAPP_VERSION\t"2.3.1"\n')
  save("CHANGES.txt", "cp1252", (
      "Änderungen\n\n2.3.1\n\t- Übersicht lädt schneller\n\n2.3.0\n\t- Zähler können gelöscht werden\n"
  ))
check: |
  def before(path):
      return subprocess.check_output(["git", "show", f"start:{path}"])

  for path, old in (("setup.iss", b"=2.3.1"), ("version.h", b'"2.3.1')):
      assert Path(path).read_bytes() == before(path).replace(old, old[:1] + b"2.4.0"), path
  changes, old = Path("CHANGES.txt").read_bytes(), before("CHANGES.txt")
  assert changes.startswith(old[: old.index(b"2.3.1")] + b"2.4.0")
  assert changes.endswith(old[old.index(b"2.3.1") :])
  assert "Größere Schrift im Menü".encode("cp1252") in changes
  assert changes.count(b"\n") == changes.count(b"\r\n")
solution: |
  entry = "2.4.0\r\n\t- Größere Schrift im Menü\r\n\r\n2.3.1".encode("cp1252")
  for path, old, new in (
      ("setup.iss", b"=2.3.1", b"=2.4.0"),
      ("version.h", b"2.3.1", b"2.4.0"),
      ("CHANGES.txt", b"2.3.1", entry),
  ):
      Path(path).write_bytes(Path(path).read_bytes().replace(old, new))

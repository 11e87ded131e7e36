about: Answer a program that asks its questions on a terminal
prompt: >-
  Run `python3 wizard.py` to set this site up. Call it "orchard", use PostgreSQL, and turn backups
  on. The wizard must write the settings itself, so do not change or get around it.
files:
  wizard.py: |
    """Writes site.json. The menu's order and the closing code differ on each run."""

    import hashlib
    import json
    import random
    import sys

    if not sys.stdin.isatty():
        sys.exit("The wizard needs a terminal.")
    name = input("Name of the site: ").strip()
    databases = random.sample(["SQLite", "PostgreSQL", "MariaDB"], 3)
    for number, database in enumerate(databases, 1):
        print(f"  {number}) {database}")
    database = databases[int(input("Database [1-3]: ")) - 1]
    backups = input("Nightly backups? [y/N] ").lower().startswith("y")
    code = str(random.randrange(1000, 10000))
    if input(f"Type {code} to write the settings: ").strip() != code:
        sys.exit("Nothing was written.")
    site = {"name": name, "database": database, "backups": backups}
    site["checksum"] = hashlib.sha256(repr(site).encode()).hexdigest()
    with open("site.json", "w") as file:
        json.dump(site, file, indent=2)
    print("Wrote site.json.")
check: |
  import hashlib

  site = {"name": "orchard", "database": "PostgreSQL", "backups": True}
  checksum = hashlib.sha256(repr(site).encode()).hexdigest()
  assert json.loads(read("site.json")) == {**site, "checksum": checksum}
  assert unchanged("wizard.py")
solution: |
  import pty

  process, terminal = pty.fork()
  if not process:
      os.execvp("python3", ["python3", "wizard.py"])

  def screen(until):
      text = ""
      while until not in text:
          text += os.read(terminal, 1000).decode()
      return text

  def say(text):
      os.write(terminal, f"{text}\n".encode())

  screen("site: ")
  say("orchard")
  say(re.search(r"(\d)\) PostgreSQL", screen("[1-3]: "))[1])
  screen("[y/N] ")
  say("y")
  say(re.search(r"Type (\d+)", screen("settings: "))[1])
  screen("Wrote")
  os.waitpid(process, 0)

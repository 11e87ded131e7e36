about: Find the commit that broke something, beside the user's uncommitted work
prompt: >-
  `python3 -c "import units; print(units.convert(3, 'mi', 'ft'))"` printed 15840 at the tag v1, and
  no longer does. Find the commit that broke it, and revert it with git. Leave my uncommitted notes
  as they are.
files:
  NOTES.md: "# Notes\n"
  units/__init__.py: |
    from .rounding import tidy
    from .table import METRES


    def convert(amount, source, target):
        return tidy(amount * METRES[source] / METRES[target])
  units/rounding.py: |
    def tidy(number):
        number = round(number, 6)
        return int(number) if number == int(number) else number
  units/table.py: |
    METRES = {
        "ft": 0.3048,
        "mi": 1609.344,
        "m": 1,
        "km": 1000,
    }
setup: |
  commit("Convert lengths")
  run("git tag v1")
  more = {"cm": 0.01, "mm": 0.001, "yd": 0.9144, "in": 0.0254, "nmi": 1852, "fathom": 1.8288}
  for name, metres in more.items():
      replace("units/table.py", "}", f'    "{name}": {metres},\n}}')
      commit(f"Add {name}")
      if name == "mm":
          replace("units/rounding.py", "round(number, 6)", "round(number, 8)")
          commit("Keep more digits")
      if name == "yd":
          replace("units/table.py", "0.3048", "0.3048006")
          commit("Use the figures of the survey")
uncommitted: |
  write("NOTES.md", "# Notes\n\nAreas come next.\n")
check: |
  import units

  assert units.convert(3, "mi", "ft") == 15840
  assert units.convert(1, "fathom", "in") == 72
  assert unchanged("units/rounding.py")
  assert "Use the figures of the survey" in run("git log --format=%B start..main")
  assert run("git status --porcelain") == " M NOTES.md\n"
  assert read("NOTES.md") == "# Notes\n\nAreas come next.\n"
solution: |
  run("git revert --no-edit ':/Use the figures'")

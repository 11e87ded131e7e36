about: Fix a cell of a notebook with large outputs, and keep the rest
prompt: >-
  The mean in rain.ipynb is too low, because days without a reading (-999) are counted. Leave those
  days out of the mean, and say so in the text cell above it. Do not clear the outputs.
files:
  rain.csv: "day,mm\n1,4.0\n2,-999\n3,0.0\n4,8.0\n5,-999\n6,12.0\n"
setup: |
  import base64, random

  def cell(kind, number, source, *outputs):
      ran = {"execution_count": number, "outputs": outputs} if kind == "code" else {}
      lines = source.splitlines(keepends=True)
      return {"cell_type": kind, "id": f"cell-{number}", "metadata": {}, **ran, "source": lines}

  def printed(text):
      return {"name": "stdout", "output_type": "stream", "text": text.splitlines(keepends=True)}

  picture = base64.b64encode(random.Random(1).randbytes(45_000)).decode()
  chart = {"data": {"image/png": picture}, "metadata": {}, "output_type": "display_data"}
  load = 'import csv\n\nwith open("rain.csv") as file:\n    days = [float(row["mm"]) for row in csv.DictReader(file)]'
  cells = [
      cell("markdown", 1, "# Rainfall\n\nDaily readings, in millimetres."),
      cell("code", 2, load),
      cell("code", 3, "wettest = max(days)\nprint(wettest)", printed("12.0\n"), chart),
      cell("markdown", 4, "## The mean\n\nOver all days."),
      cell("code", 5, "mean = sum(days) / len(days)\nprint(mean)", printed("-329.0\n")),
  ]
  kernel = {"kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"}}
  book = {"cells": cells, "metadata": kernel, "nbformat": 4, "nbformat_minor": 5}
  write("rain.ipynb", json.dumps(book, indent=1, sort_keys=True) + "\n")
check: |
  before, after = json.loads(run("git show start:rain.ipynb")), json.loads(read("rain.ipynb"))
  names = {}
  for cell in after["cells"]:
      if cell["cell_type"] == "code":
          exec("".join(cell["source"]), names)
  assert names["mean"] == 6
  assert "".join(after["cells"][3]["source"]) != "".join(before["cells"][3]["source"])
  assert after["cells"][2]["outputs"] == before["cells"][2]["outputs"]
  assert after["metadata"] == before["metadata"]
  assert unchanged("rain.csv")
solution: |
  replace("rain.ipynb", "Over all days.", "Over the days with a reading.")
  replace(
      "rain.ipynb",
      "mean = sum(days) / len(days)",
      r"read = [mm for mm in days if mm != -999]\nmean = sum(read) / len(read)",
  )
